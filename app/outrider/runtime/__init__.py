"""llama.cpp behind the model protocol. Imported only in child processes."""
