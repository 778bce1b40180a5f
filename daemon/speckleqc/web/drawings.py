"""The page's pictures, as JPEG. These run in the studio's process, and only there is Matplotlib loaded."""

import io
from contextlib import suppress
from pathlib import Path

import cv2

from speckleqc.errors import InputError
from speckleqc.images import Image, read_image
from speckleqc.pictures import KINDS
from speckleqc.pictures.canvas import figure_into
from speckleqc.pictures.maps import draw_map, draw_thumbnail
from speckleqc.pictures.photo import shrunk_to_bytes
from speckleqc.pictures.series import draw_series
from speckleqc.store.history import History, Query
from speckleqc.web.parts import ShownPart

MAP_INCHES = (4.6, 4.2)
THUMBNAIL_INCHES = (3, 3)
PHOTO_PX = 1200


def part_picture(part: ShownPart, name: str) -> bytes:
    """`name` is a kind of map, the role of one of the part's images, or thumbnail."""
    section, file = part.result.displacement, io.BytesIO()
    if name in KINDS:
        reference = None
        with suppress(KeyError, InputError):  # it is only the backdrop
            reference = _image(part, "reference")
        with figure_into(file, "jpg", MAP_INCHES) as figure:
            draw_map(figure, name, section, reference, part.recipe)
    elif name == "thumbnail" and section:
        with figure_into(file, "jpg", THUMBNAIL_INCHES) as figure:
            draw_thumbnail(figure, section, part.recipe)
    else:
        photo = shrunk_to_bytes(_image(part, name), PHOTO_PX)
        file.write(cv2.imencode(".jpg", photo, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].data)
    return file.getvalue()


def trend(data_dir: Path, last_id: int, count: int, size_inches: tuple[float, float]) -> bytes:
    history, file = History(data_dir), io.BytesIO()
    entries = history.find(Query(last_id=last_id), count)
    recipes = {digest: history.recipe(digest) for digest in {entry.recipe_digest for entry in entries}}
    with figure_into(file, "jpg", size_inches) as figure:
        draw_series(figure, entries, recipes)
    return file.getvalue()


def _image(part: ShownPart, role: str) -> Image:
    image = part.images[role]
    return read_image(image) if isinstance(image, Path) else image
