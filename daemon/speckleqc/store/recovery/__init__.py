"""Backups, and saving what is left of a damaged database."""
