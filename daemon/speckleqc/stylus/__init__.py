"""Stylus readings of inspected parts: which to take, entering them, and what they say of the model."""
