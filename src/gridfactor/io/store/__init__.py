"""The files that we store: models, checkpoints and converted matrices."""
