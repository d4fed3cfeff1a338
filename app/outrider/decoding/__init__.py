"""The speculative algorithm, in NumPy over a small model protocol."""
