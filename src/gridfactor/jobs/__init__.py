"""The options, and whole runs: read, fit, watch, save."""
