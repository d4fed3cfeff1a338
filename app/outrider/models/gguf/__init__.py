"""What a GGUF file says of itself, from its headers alone."""
