"""Training and validation of the roughness model."""
