"""Compiled loops over local arrays. No MPI, no files."""
