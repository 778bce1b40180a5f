"""What a match does not explain, or explains falsely."""
