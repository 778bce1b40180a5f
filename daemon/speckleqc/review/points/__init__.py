"""A field as one record for each point: a CSV table, or a VTK file."""
