"""The network that sizes a cell's own search window."""
