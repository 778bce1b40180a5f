"""Refining a match to a fraction of a pixel."""
