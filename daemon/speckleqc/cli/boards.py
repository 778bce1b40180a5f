"""`speckleqc calibrate` on images of a chessboard."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from speckleqc.calibration.chessboard import Board, BoardView, find_corners, measure_board
from speckleqc.calibration.distortion import LensFit, fit_lens
from speckleqc.calibration.lens_file import lens_text, read_lens
from speckleqc.calibration.scale import UNEVEN, unevenness_warning
from speckleqc.cli.frames import Frames
from speckleqc.errors import InputError
from speckleqc.images import size_text
from speckleqc.review.output import writing

# Of a shift, in the worst place of the frame. At the first, a shift of 40 px is uncertain by 0.1 px.
UNSURE, TOO_UNSURE = 0.0025, 0.01
MORE_BOARDS = "Add images in which the board fills the view out to its corners, and lies flat."


def calibrate(paths: Sequence[Path], square_mm: float, lens_path: Path | None) -> None:
    """Prints the lines for a recipe."""
    views, frame_px = _views(paths)
    if not lens_path:
        print(f"displacement:\n  mm_per_px: {_scale(views, frame_px, square_mm):.5g}")
        return
    _refuse_other_file(lens_path)
    fit = fit_lens(list(views.values()), frame_px)
    _vet(fit)
    lines = ["displacement:"]
    try:
        straight = {path: view.through(fit.lens) for path, view in views.items()}
        lines.append(f"  mm_per_px: {_scale(straight, frame_px, square_mm, tilted_too=True):.5g}")
    except InputError as error:
        logging.warning(f"The lens was measured, but not the scale. {error}")
    with writing(lens_path, lens_path.suffix.lower()) as file:
        file.write(lens_text(fit.lens).encode())
    shape = "barrel" if (at_corner := fit.lens.k1 + fit.lens.k2) > 0 else "pincushion"
    print(f"# The lens has {abs(at_corner):.2%} of {shape} distortion in the corners of the view.")
    print(
        f"# The corners fit it to {fit.scatter_px:.2f} px. A shift is corrected to ± {fit.uncertainty:.2%}."
    )
    print(*lines, f"  lens: {json.dumps(str(lens_path), ensure_ascii=False)}", sep="\n")


def _views(paths: Sequence[Path]) -> tuple[dict[Path, BoardView], tuple[int, int]]:
    """Of the images that show a board, and the frame's width and height."""
    views, empty, sizes = {}, [], {}
    for path, image in Frames(paths):
        sizes[size_text(image)] = path
        if len(sizes) > 1:
            raise InputError(
                f"{' but '.join(f'{b} is {a}' for a, b in sizes.items())}. Use images of one size."
            )
        if view := find_corners(image):
            views[path] = view
        else:
            empty.append(path)
    if not views:
        raise _no_board(empty[0])
    for path in empty:
        logging.warning(f"No chessboard was found in {path}, so it was left out.")
    return views, (image.shape[1], image.shape[0])


def _scale(
    views: dict[Path, BoardView], frame_px: tuple[int, int], square_mm: float, *, tilted_too: bool = False
) -> float:
    """With `tilted_too`, boards that were tilted for the lens's sake are left out."""
    boards: dict[Path, Board] = {
        path: board for path, view in views.items() if (board := measure_board(view))
    }
    if not boards:
        raise _no_board(next(iter(views)))
    if tilted_too:
        evenest = max(UNEVEN, min(board.unevenness for board in boards.values()))
        boards = {path: board for path, board in boards.items() if board.unevenness <= evenest}
    for path, board in boards.items():
        if warning := unevenness_warning(board, str(path)):
            logging.warning(warning)
    sides_px = [board.square_px for board in boards.values()]
    if (spread := max(sides_px) / min(sides_px) - 1) > UNEVEN:
        raise InputError(
            f"The squares differ by {spread:.1%} between the images. Lay each board where the part will be."
        )
    mm_per_px = square_mm * len(sides_px) / sum(sides_px)
    for board in boards.values():
        print(
            f"# {board.corners} corners. A square is {board.square_px:.2f} ± {board.uncertainty_px:.2f} px."
        )
    print(f"# The view is {frame_px[0] * mm_per_px:.1f} x {frame_px[1] * mm_per_px:.1f} mm.")
    return mm_per_px


def _vet(fit: LensFit) -> None:
    problem = f"The correction of a shift is uncertain by {fit.uncertainty:.2%} of its length. {MORE_BOARDS}"
    if not fit.uncertainty < TOO_UNSURE:
        raise InputError(problem)
    if fit.uncertainty > UNSURE:
        logging.warning(problem)


def _refuse_other_file(path: Path) -> None:
    """A recipe and a station file have the same suffix."""
    try:
        if path.is_file() and path.stat().st_size:
            read_lens(path)
    except InputError:
        raise InputError(f"{path} holds something else, so it was left alone. Name a new file.") from None


def _no_board(path: Path) -> InputError:
    return InputError(
        f"No chessboard was found in {path}. Lay it flat, in focus, with 7 to 30 squares across "
        "the view. For a target of dots or lines, or a ruler, use --points."
    )
