"""The strip at the top of the window: which models, whether they fit, and Load."""
