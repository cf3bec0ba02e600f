"""The distributed matrix, and the factors that it multiplies."""
