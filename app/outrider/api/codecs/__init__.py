"""One codec for each protocol. It parses a body into an `Ask`, and encodes the deltas of the answer."""
