"""`speckleqc calibrate`."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from speckleqc.errors import InputError
from speckleqc.settings.section import Positive

MIN_DISTANCE_PX = 20  # a pixel's slip in picking a point is then 5%


def add_arguments(parser: ArgumentParser) -> None:
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument(
        "images",
        nargs="*",
        default=[],
        type=Path,
        metavar="IMAGE",
        help="the speckle camera's images of a chessboard",
    )
    way.add_argument(
        "--points", nargs=2, type=_point, metavar="X,Y", help="two points of an image, in pixels"
    )
    way.add_argument("--print", type=Path, metavar="FILE.pdf", help="write a chessboard to print")
    parser.add_argument(
        "--distance-mm", type=_length, metavar="MM", help="the true distance between the points"
    )
    parser.add_argument(
        "--square-mm", type=_length, metavar="MM", help="the side of the chessboard's squares"
    )
    parser.add_argument(
        "--lens", type=Path, metavar="FILE", help="also measure the lens's distortion, into this"
    )


def run(arguments: Namespace) -> int:
    if arguments.lens and not arguments.images:
        raise InputError(
            "--lens needs images of a chessboard. Give several, with the board moved between them."
        )
    if arguments.points:
        if not arguments.distance_mm:
            raise InputError("--points needs --distance-mm, the true distance between them.")
        mm_per_px = _from_points(arguments.points, arguments.distance_mm)
    elif not arguments.square_mm:
        raise InputError("Add --square-mm, the side of a square. About a tenth of the camera's view suits.")
    elif arguments.images:
        from speckleqc.cli.boards import calibrate

        calibrate(arguments.images, arguments.square_mm, arguments.lens)
        return 0
    else:
        _print_target(arguments.print, arguments.square_mm)
        return 0
    print(f"displacement:\n  mm_per_px: {mm_per_px:.5g}")
    return 0


def _from_points(points: list[tuple[float, float]], distance_mm: float) -> float:
    distance_px = math.dist(*points)
    if distance_px < MIN_DISTANCE_PX:
        raise InputError(
            f"The points are {distance_px:g} px apart. Pick two that are far apart in the image."
        )
    print(f"# {distance_mm:g} mm span {distance_px:.1f} px. A slip of one pixel is {1 / distance_px:.2%}.")
    return distance_mm / distance_px


def _print_target(path: Path, square_mm: float) -> None:
    from speckleqc.review.output import writing
    from speckleqc.review.target import write_target

    if path.suffix.lower() != ".pdf":
        raise InputError(f"The target is a PDF, so that it prints true to size. End {path} in .pdf.")
    with writing(path, ".pdf") as file:
        write_target(file, square_mm)
    print(f"Print {path} at 100%, lay it where the part's surface is, and take an image. Then run:")
    print(f"speckleqc calibrate IMAGE --square-mm {square_mm:g}")


def _point(text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\(?(\d{1,6}(?:\.\d+)?) ?[,;] ?(\d{1,6}(?:\.\d+)?)\)?", text.strip())):
        raise ArgumentTypeError(f"{text!r} is not a point. Write it like 120,85 or 120.5,85")
    return float(match[1]), float(match[2])


def _length(text: str) -> float:
    """Read as a recipe reads its numbers."""
    try:
        length_mm: float = TypeAdapter(Positive).validate_python(text.lower().removesuffix("mm").strip())
    except ValidationError:
        length_mm = math.nan
    if not math.isfinite(length_mm):
        raise ArgumentTypeError(f"{text!r} is not a clear length above 0. Write it like 25 or 2.5")
    return length_mm
