"""Figures over many parts: their control charts, and the series that every screen draws."""
