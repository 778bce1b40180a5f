"""Short names for content. They are stored and published, so they must never change."""

import hashlib


def digest_of(content: bytes | memoryview, digits: int = 12) -> str:
    return hashlib.sha256(content).hexdigest()[:digits]
