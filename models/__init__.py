"""The shipped int8 bundles."""
