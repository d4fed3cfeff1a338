"""Outrider: a local language model, made faster by a draft model."""

__version__ = "0.1.0"
