"""Model files: GGUF headers, the library, pairing, download and conversion."""
