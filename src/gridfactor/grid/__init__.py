"""The process grid: who owns what, and every exchange between ranks."""
