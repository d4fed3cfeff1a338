"""Memory and speed arithmetic, verdicts and advice."""
