"""What the estimate means for the user: verdicts, remedies and rankings."""
