"""The pages of a TIFF file, from their tags alone. Pillow opens only the layouts that it can decode."""

import io
from dataclasses import dataclass

from PIL.TiffImagePlugin import IMAGELENGTH, IMAGEWIDTH, PREFIXES, SUBIFD, ImageFileDirectory_v2

MAX_PAGES = 100  # further ones are not looked at
SUBFILE_TYPE, PREVIEW_OR_MASK = 254, 0b101  # a tag, and its bits


@dataclass(frozen=True)
class _Page:
    area_px: int
    is_preview_or_mask: bool
    next_offset: int
    nested_offsets: tuple[int, ...]


def is_tiff(data: bytes) -> bool:
    return data.startswith(tuple(PREFIXES))


def page_areas_px(data: bytes) -> list[int]:
    """The number of pixels on each page; 0 for one that is only a preview or a mask of another."""
    by_offset: dict[int, _Page] = {}
    offset = _directory(data).next
    while not by_offset or (offset and offset not in by_offset and len(by_offset) < MAX_PAGES):
        by_offset[offset] = _page(data, offset)
        offset = by_offset[offset].next_offset
    pages = list(by_offset.values())
    main = [page for page in pages if not page.is_preview_or_mask] or pages
    # A camera's raw file nests its image under a preview, where OpenCV cannot reach it.
    nested_px = max((_page(data, at).area_px for at in pages[0].nested_offsets[:MAX_PAGES]), default=0)
    return [page.area_px if page in main and page.area_px >= nested_px else 0 for page in pages]


def _directory(data: bytes) -> ImageFileDirectory_v2:
    is_big_tiff = b"+" in data[2:4]
    return ImageFileDirectory_v2(data[: 16 if is_big_tiff else 8])


def _page(data: bytes, offset: int) -> _Page:
    file, tags = io.BytesIO(data), _directory(data)
    file.seek(offset)
    tags.load(file)
    nested = tags.get(SUBIFD, ())
    return _Page(
        area_px=int(tags[IMAGEWIDTH]) * int(tags[IMAGELENGTH]),
        is_preview_or_mask=bool(tags.get(SUBFILE_TYPE, 0) & PREVIEW_OR_MASK),
        next_offset=tags.next,
        nested_offsets=nested if isinstance(nested, tuple) else (nested,),
    )
