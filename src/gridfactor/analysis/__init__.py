"""What is done with a fitted model. Each function takes a whole model on every rank."""
