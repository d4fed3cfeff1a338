"""The child process that holds the models, its messages and its client."""
