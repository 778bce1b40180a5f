"""Finding each cell to the nearest pixel."""
