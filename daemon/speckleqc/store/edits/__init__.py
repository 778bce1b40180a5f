"""What people change at a running station: its users, recipes and camera settings."""
