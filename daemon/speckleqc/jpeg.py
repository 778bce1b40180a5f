"""Finds JPEG data that lost some bytes. Decoders only warn of that, and shift or invent the rest."""

import re

import simplejpeg

# These are libjpeg's warnings. Some cameras put a few spare bytes before a marker, or pad the end with zeros.
DATA_MISSING = re.compile(r"premature end|bad \w+ code|instead of RST|inconsistent progression", re.I)
DATA_LEFT_OVER = re.compile(r"\d\d extraneous bytes before marker 0xd[0-79]")
PADDED_END = bytes(10) + b"\xff\xd9"


def is_damaged(data: bytes) -> bool:
    """JPEG has no checksum, so a loss of less than one block of pixels can go unnoticed."""
    try:
        # At the smallest scale, which reads all of the data but computes few pixels.
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError as warning:
        left_over = DATA_LEFT_OVER.search(str(warning)) and PADDED_END not in data
        return bool(left_over or DATA_MISSING.search(str(warning)))
    return False
