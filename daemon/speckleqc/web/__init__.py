"""The read-only operator page."""
