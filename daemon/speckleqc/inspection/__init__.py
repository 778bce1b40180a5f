"""Measuring and judging one part."""
