"""Quoting text in Markdown."""

import re


def fenced(text: str, language: str = "") -> str:
    """A code block that no backticks in the text can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
