"""From the bytes of a video device's frame to its luma, in 8 bits."""

import cv2
import numpy as np

from speckleqc.cameras.microscope.v4l2 import Format
from speckleqc.images import Image, luma
from speckleqc.jpeg import is_damaged

# Bytes to a pixel in the first plane, rows of bytes to a row of pixels, and the conversion to BGR.
UNCOMPRESSED: dict[str, tuple[int, float, int | None]] = {
    "BGR3": (3, 1, None),
    "RGB3": (3, 1, cv2.COLOR_RGB2BGR),
    "YV12": (1, 1.5, cv2.COLOR_YUV2BGR_YV12),
    "YU12": (1, 1.5, cv2.COLOR_YUV2BGR_I420),
    "YUYV": (2, 1, cv2.COLOR_YUV2BGR_YUYV),
    "UYVY": (2, 1, cv2.COLOR_YUV2BGR_UYVY),
    "NV12": (1, 1.5, cv2.COLOR_YUV2BGR_NV12),
    "NV21": (1, 1.5, cv2.COLOR_YUV2BGR_NV21),
    "BA81": (1, 1, cv2.COLOR_BayerBGGR2BGR),
    "GBRG": (1, 1, cv2.COLOR_BayerGBRG2BGR),
    "GREY": (1, 1, None),
}
DEEP_GREY_BITS = {"Y16 ": 16, "Y12 ": 12, "Y10 ": 10}
COMPRESSED = ("MJPG", "JPEG")
FOURCCS = (*UNCOMPRESSED, *DEEP_GREY_BITS, *COMPRESSED)  # in order of preference


def decode(data: bytes, form: Format) -> Image | None:
    """None if a part of the frame is missing."""
    if form.fourcc in COMPRESSED:
        return _decode_jpeg(data, form)
    pixel_bytes, rows_per_row, conversion = UNCOMPRESSED.get(form.fourcc, (2, 1, None))
    rows, used_bytes = round(form.height_px * rows_per_row), form.width_px * pixel_bytes
    row_bytes = max(form.row_bytes, used_bytes)
    if len(data) < rows * row_bytes:
        return None
    table = np.frombuffer(data, np.uint8, rows * row_bytes).reshape(rows, row_bytes)[:, :used_bytes].copy()
    if bits := DEEP_GREY_BITS.get(form.fourcc):
        return np.asarray(table.view("<u2") >> (bits - 8), np.uint8)
    pixels = table if pixel_bytes == 1 else table.reshape(rows, form.width_px, pixel_bytes)
    return luma(pixels if conversion is None else cv2.cvtColor(pixels, conversion))


def _decode_jpeg(data: bytes, form: Format) -> Image | None:
    if not data or is_damaged(data):
        return None
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    return None if pixels is None or pixels.shape[:2] != (form.height_px, form.width_px) else luma(pixels)
