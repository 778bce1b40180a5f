"""The USB microscope, through V4L2."""
