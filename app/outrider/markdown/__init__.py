"""Markdown as models write it, with formulas and coloured code, as lines to draw. It knows no Qt."""
