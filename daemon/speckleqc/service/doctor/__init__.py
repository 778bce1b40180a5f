"""Checks of a station's PC, broker and cameras, each with a cure for what it finds."""
