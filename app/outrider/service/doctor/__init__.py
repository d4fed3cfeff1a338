"""Checking that this machine runs models, and reporting what it has."""
