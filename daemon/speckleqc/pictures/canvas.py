"""The look that all pictures share, and their way into a file."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib.style
from matplotlib.figure import Figure

from speckleqc.errors import InputError

FORMATS = ("png", "jpg", "jpeg", "tif", "tiff", "webp", "svg", "pdf")
SHARP_JPEG = {"quality": 92, "subsampling": 0}

# Okabe and Ito's colours, which stay apart under each kind of colour blindness.
BLUE, SKY, GREEN, YELLOW = "#0072b2", "#56b4e9", "#009e73", "#f0e442"
ORANGE, VERMILION, PURPLE = "#e69f00", "#d55e00", "#cc79a7"
RED = "#c4320a"  # as FAIL is on the page
INK, GREY, PALE = "#1d2733", "#b8bec6", "#e4e7eb"

STYLE = {
    "text.parse_math": False,  # a part id may hold dollar signs
    "font.size": 11,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#8a94a0",
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "xtick.color": "#55616e",
    "ytick.color": "#55616e",
    "legend.frameon": False,
    "legend.fontsize": 10,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.4,
    "figure.titleweight": "bold",
    "figure.dpi": 120,
}


@contextmanager
def figure_into(file: BinaryIO, file_format: str, size_inches: tuple[float, float]) -> Iterator[Figure]:
    """A figure to draw on, written when the block ends. For one thread at a time."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(size_inches, layout="compressed")
        yield figure
        options: dict[str, Any] = {"pil_kwargs": SHARP_JPEG} if file_format.startswith("jp") else {}
        figure.savefig(file, format=file_format, **options)


@contextmanager
def saved_figure(path: Path, size_inches: tuple[float, float]) -> Iterator[Figure]:
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in FORMATS:
        raise InputError(f"Cannot tell the format of the picture {path}. End it in .{', .'.join(FORMATS)}.")
    picture = io.BytesIO()
    with figure_into(picture, file_format, size_inches) as figure:
        yield figure
    try:
        path.write_bytes(picture.getvalue())
    except OSError as error:
        raise InputError(f"Cannot write the picture {path}: {error.strerror}. Name another file.") from None


def one_line(text: str, width: int) -> str:
    """Users' text, cut to fit."""
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return printable if len(printable) <= width else printable[: width - 1] + "…"
