"""Tool calls: a format is learnt from the template, and gives a grammar and a reader."""
