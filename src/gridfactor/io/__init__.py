"""Files to distributed matrices; models to files and back."""
