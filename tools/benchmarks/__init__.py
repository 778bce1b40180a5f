"""The sections of tools/bench.py, and what they share."""
