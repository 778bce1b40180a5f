"""Which recipe and which reference a part is judged by."""
