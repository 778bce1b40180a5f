"""The modules of tools/train.py."""
