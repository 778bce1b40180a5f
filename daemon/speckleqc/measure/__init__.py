"""Displacement and texture: arrays in, arrays out, no I/O."""
