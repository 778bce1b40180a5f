"""Measuring how every cell of a surface moved."""
