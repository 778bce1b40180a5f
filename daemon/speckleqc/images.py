"""Image files as single-channel arrays."""

import io
import re
import warnings
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from numpy.typing import NDArray

from speckleqc.errors import InputError

Image = NDArray[Any]  # (height, width), uint8 or uint16

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".tif", ".tiff", ".webp")
MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 500_000_000

# read_image words its own errors. OpenCV 4, which numpy 1.26 needs, has this call at its top level.
getattr(cv2.utils, "logging", cv2).setLogLevel(0)


def read_image(path: Path) -> Image:
    """Read an 8- or 16-bit file; a colour one gives its luma (Y) channel."""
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
    # Pillow vets the header without decoding; OpenCV decodes, as Pillow cuts 16-bit colour to 8 bits.
    too_large = InputError(f"{path} has over {MAX_PIXELS // 10**6} megapixels. Crop it or scale it down.")
    stacked = False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with PIL.Image.open(io.BytesIO(data)) as header:
                width, height = header.size
                # A phone's JPEG (MPO) carries a depth or gain map as a second frame.
                if header.format != "MPO" and getattr(header, "is_animated", False):
                    header.seek(1)
                    stacked = header.size == (width, height)  # a smaller page is only a preview
                else:
                    header.verify()
    except PIL.Image.DecompressionBombError:
        raise too_large from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError):
        pixels = None
    else:
        if width * height > MAX_PIXELS:
            raise too_large
        if stacked:
            raise InputError(f"{path} holds several frames. Save each to a file of its own.")
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise InputError(f"{path} is truncated, damaged or not an image. Save it again as PNG, TIFF or JPEG.")
    return pixels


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


def size_text(image: Image) -> str:
    return f"{image.shape[1]} x {image.shape[0]} px"
