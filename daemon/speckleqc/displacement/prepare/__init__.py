"""What is found out about an image before any cell is matched."""
