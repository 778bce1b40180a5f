"""Logins, HTTPS, and what a logged-in operator can do."""
