"""Memory, placement and speed: the arithmetic that the loader shares with Fit."""
