"""Each proposer turns the text so far into candidates for the next token, each with its features."""
