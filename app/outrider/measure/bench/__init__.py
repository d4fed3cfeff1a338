"""The benchmark against other servers."""
