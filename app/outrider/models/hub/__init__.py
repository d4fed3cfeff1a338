"""Finding and fetching files on Hugging Face."""
