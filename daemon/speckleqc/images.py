"""Image files as single-channel arrays."""

import io
import re
import struct
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from speckleqc import jpeg, tiff
from speckleqc.digest import digest_of
from speckleqc.errors import InputError

Image = NDArray[Any]  # (height, width), uint8 or uint16

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".tif", ".tiff", ".webp")
VIDEO_SUFFIXES = (".avi", ".cine", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".webm", ".wmv")
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 500_000_000
_SAMPLE_ROWS = 64

# read_image words its own errors. OpenCV 4, which numpy 1.26 needs, has this call at its top level.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)


def read_image(path: Path) -> Image:
    """Read an 8- or 16-bit file; a colour one gives its luma (Y) channel."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        raise InputError(
            f"{path} is a video. Save its frames as images first, as with ffmpeg -i VIDEO frame-%04d.png"
        )
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Give one frame to a file.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the image {path}: {error.strerror}. Check the path.") from None
    if not data:
        raise InputError(f"The image {path} is empty. Save or copy it again.")
    pixels = _decode(data, path)
    if pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path} holds {pixels.dtype} pixels. Save it with 8 or 16 unsigned bits.")
    return luma(pixels)


def _decode(data: bytes, path: Path) -> NDArray[Any]:
    # Pillow reads the header without decoding; OpenCV decodes, as Pillow cuts 16-bit colour to 8 bits.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            areas_px = tiff.page_areas_px(data) if tiff.is_tiff(data) else _areas_px(data)
    except PIL.Image.DecompressionBombError:
        areas_px = [MAX_PIXELS + 1]
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, LookupError, OverflowError, struct.error):
        raise _unreadable(path) from None
    largest_px = max(areas_px)
    if largest_px > MAX_PIXELS:
        raise InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Crop it or scale it down.")
    if not largest_px:
        raise InputError(f"Only a preview can be read from {path}. Export the full image as PNG or TIFF.")
    if areas_px.count(largest_px) > 1:
        raise InputError(f"{path} holds several frames. Save each to a file of its own.")
    if (pixels := _page(data, areas_px.index(largest_px))) is None:
        raise _unreadable(path)
    return pixels


def _areas_px(data: bytes) -> list[int]:
    """The number of pixels in the first frame, and in the second if there is one."""
    with PIL.Image.open(io.BytesIO(data)) as header:
        # A phone's JPEG (MPO) carries a depth or gain map as a second frame.
        animated = header.format != "MPO" and getattr(header, "is_animated", False)
        area_px = header.width * header.height
        if header.format in ("JPEG", "MPO") and area_px <= MAX_PIXELS and jpeg.is_damaged(data):
            raise ValueError
        header.verify()
    return [area_px] * (2 if animated else 1)


def _page(data: bytes, index: int) -> NDArray[Any] | None:
    encoded, flags = np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    with suppress(cv2.error):
        if index == 0:
            return cv2.imdecode(encoded, flags)
        return next(iter(cv2.imdecodemulti(encoded, flags, range=(index, index + 1))[1]), None)
    return None


def _unreadable(path: Path) -> InputError:
    known = path.suffix.lower() in SUFFIXES
    cause = "truncated, damaged or not an image" if known else "not an image in a format that can be read"
    return InputError(f"{path} is {cause}. Save it again as PNG, TIFF or JPEG.")


def write_image(path: Path, image: Image) -> None:
    """Without loss, as PNG or TIFF by the suffix. Raises OSError, and then leaves no half file."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(cv2.imencode(path.suffix, image)[1].data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def luma(pixels: NDArray[Any]) -> Image:
    """The Y channel of a BGR frame; a grey frame is returned as it is."""
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if pixels.ndim == 3 else pixels


def image_files(folder: Path) -> list[Path]:
    """A folder's images in natural name order (2 before 10), without hidden or other files."""

    def natural(path: Path) -> list[str | int]:
        pieces = re.split(r"([0-9]+)", path.name.casefold())
        return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]

    try:
        files = sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    except OSError as error:
        raise InputError(f"Cannot list the folder {folder}: {error.strerror}. Check the path.") from None
    files = [path for path in files if not path.name.startswith(".") and not path.is_dir()]
    if not files:
        raise InputError(f"The folder {folder} holds no images. Add files ending in {', '.join(SUFFIXES)}.")
    return sorted(files, key=natural)


def image_id(image: Image) -> str:
    return digest_of(np.ascontiguousarray(image).data)


def size_text(image: Image) -> str:
    return f"{image.shape[1]} x {image.shape[0]} px"


def full_scale(image: Image) -> int:
    """The level of white. In uint16, the data may have 10 bits or more, at either end of the word.

    It follows the pixels that show a pattern, so that neither a lamp nor a stuck pixel can raise it.
    """
    if image.dtype == np.uint8:
        return 255
    rows = image[:: max(len(image) // _SAMPLE_ROWS, 1)]
    lower, upper = np.minimum(rows[:, 4:], rows[:, :-4]), np.maximum(rows[:, 4:], rows[:, :-4])
    patterned = lower[(lower < 0.9 * upper) & (lower > 0.1 * upper)]
    levels = patterned if patterned.size > 0.01 * lower.size else lower
    top = int(np.quantile(levels, 0.999, method="lower"))
    bits = int(np.bitwise_or.reduce(levels, axis=None))
    unused_below = (bits & -bits).bit_length() - 1
    return (1 << min(max(top.bit_length(), 10 + unused_below), 16)) - 1
