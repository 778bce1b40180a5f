"""The int8 models, run with LiteRT."""
