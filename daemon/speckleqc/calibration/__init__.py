"""The scale of the image, from a chessboard."""
