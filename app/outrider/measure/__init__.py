"""Compare, tune and bench."""
