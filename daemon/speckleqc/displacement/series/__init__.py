"""Following one surface through a series of references, from its original zero."""
