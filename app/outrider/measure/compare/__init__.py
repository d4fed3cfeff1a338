"""Races, and the search for the best draft."""
