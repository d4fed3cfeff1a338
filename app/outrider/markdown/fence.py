"""Quoting text in Markdown."""

import re


def fenced(text: str, language: str = "") -> str:
    """A code block that no backticks in the text can close."""
    fence = "`" * (1 + max(map(len, re.findall("````*", text)), default=2))  # a fixed start is found fast
    return f"{fence}{language}\n{text}\n{fence}"
