"""The calibration target: a chessboard that fits A4 and Letter paper."""

from typing import BinaryIO

from matplotlib.figure import Figure

from speckleqc.errors import InputError

PAGE_MM = (210, 279)  # A4's width and Letter's height
BOARD_MM = 160
MAX_SQUARES = 80
SQUARE_RANGE_MM = (0.5, 25)


def write_target(file: BinaryIO, square_mm: float) -> None:
    """A PDF, whose lengths are true when it is printed at 100%."""
    low, high = SQUARE_RANGE_MM
    if not low <= square_mm <= high:
        raise InputError(
            f"A printer cannot make a target of {square_mm:g} mm squares. Give {low} to {high} mm."
        )
    count = min(int(BOARD_MM / square_mm), MAX_SQUARES)
    side_mm = count * square_mm
    figure = Figure((PAGE_MM[0] / 25.4, PAGE_MM[1] / 25.4))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE_MM[0]), ylim=(PAGE_MM[1], 0))
    axes.set_axis_off()
    left_mm, top_mm = (PAGE_MM[0] - side_mm) / 2, 60
    for row in range(count):
        black = [(left_mm + column * square_mm, square_mm) for column in range(row % 2, count, 2)]
        axes.broken_barh(black, (top_mm + row * square_mm, square_mm), facecolor="black", linewidth=0)
    caption = (
        f"speckleqc target: {count} × {count} squares of {square_mm:g} mm\n"
        f"Print at 100% on matt paper. Each side of the board must measure {side_mm:g} mm.\n"
        f"If it does not, divide what you measure by {count} and give that as --square-mm."
    )
    axes.text(PAGE_MM[0] / 2, 35, caption, ha="center", va="center", fontsize=11, linespacing=1.6)
    figure.savefig(file, format="pdf")
