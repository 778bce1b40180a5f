"""Sources of frames: real, replayed or simulated."""
