"""Grading a surface from the microscope's image."""
