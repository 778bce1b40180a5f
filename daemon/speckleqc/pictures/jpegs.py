"""A part's pictures as JPEG, for the page and the report."""

import io
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import cv2

from speckleqc.errors import InputError
from speckleqc.images import Image, read_image
from speckleqc.pictures import KINDS, Settings
from speckleqc.pictures.canvas import figure_into
from speckleqc.pictures.maps import draw_map, draw_thumbnail
from speckleqc.pictures.photo import shrunk_to_bytes
from speckleqc.records.result import Result

MAP_INCHES = (4.6, 4.2)
THUMBNAIL_INCHES = (3, 3)


def part_jpeg(
    result: Result, images: Mapping[str, Image | Path], recipe: Settings, name: str, photo_px: int
) -> bytes:
    """`name` is a kind of map, the role of one of the images, or thumbnail. Raises InputError."""
    file = io.BytesIO()
    if name in KINDS:
        reference = None
        with suppress(KeyError, InputError):  # it is only the backdrop
            reference = _read(images["reference"])
        with figure_into(file, "jpg", MAP_INCHES) as figure:
            draw_map(figure, name, result, reference, recipe)
    elif name == "thumbnail":
        with figure_into(file, "jpg", THUMBNAIL_INCHES) as figure:
            draw_thumbnail(figure, result, recipe)
    else:
        photo = shrunk_to_bytes(_read(images[name]), photo_px)
        file.write(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data)
    return file.getvalue()


def _read(image: Image | Path) -> Image:
    return read_image(image) if isinstance(image, Path) else image
