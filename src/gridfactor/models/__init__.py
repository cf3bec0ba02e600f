"""The models: an objective and its half-steps each, and one loop for all."""
