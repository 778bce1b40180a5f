"""Compiled kernels, their cache and their threads."""
