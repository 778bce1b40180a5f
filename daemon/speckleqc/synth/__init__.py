"""Simulated surfaces with exact truth."""
