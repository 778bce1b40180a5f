"""The example station and recipes."""
