"""A field of overlapping cells, which share their work."""
