"""What this machine has: graphics cards, processor and memory."""
