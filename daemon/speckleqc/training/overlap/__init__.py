"""Training and validation of the overlap model."""
