"""What a station keeps on disk."""
