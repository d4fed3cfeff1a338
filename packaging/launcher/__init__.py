"""The parts of start.py. They use the standard library only."""
