"""Whether one scale can stand for the whole of a chessboard's image."""

from speckleqc.calibration.chessboard import Board
from speckleqc.errors import InputError

UNEVEN, TOO_UNEVEN = 0.02, 0.05


def unevenness_warning(board: Board, image_name: str) -> str:
    """Empty if the scale is even. Raises InputError if it is too uneven to be used."""
    if board.unevenness <= UNEVEN:
        return ""
    problem = (
        f"The scale in {image_name} varies by {board.unevenness:.1%} with place or direction. "
        "Set the target and the camera square to each other."
    )
    if board.unevenness > TOO_UNEVEN:
        raise InputError(problem)
    return problem
