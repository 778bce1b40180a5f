"""One trigger to one result."""
