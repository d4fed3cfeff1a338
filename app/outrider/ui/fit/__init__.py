"""The Fit page, and the estimate that it shares with the model bar."""
