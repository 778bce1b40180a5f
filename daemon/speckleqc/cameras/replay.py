"""A folder of images as a camera."""

from pathlib import Path

from speckleqc.errors import CameraError, InputError
from speckleqc.images import Image, image_files, read_image

MAX_CACHE_BYTES = 100_000_000  # decoding a frame can take longer than measuring it


class ReplayCamera:
    """Gives the images in natural name order, one for each capture, and then starts over."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._ahead: list[Path] = []
        self._decoded: dict[tuple[Path, int, int], Image] = {}
        self._decoded_bytes = 0

    def grab(self) -> Image:
        try:
            self._ahead = self._ahead or image_files(self._folder)[::-1]
            return self._read(self._ahead.pop())
        except InputError as error:
            raise CameraError(str(error)) from None
        except OSError as error:
            raise CameraError(f"Cannot read {error.filename}: {error.strerror}. Put the file back.") from None

    def close(self) -> None:
        self._decoded.clear()

    def _read(self, path: Path) -> Image:
        about = path.stat()
        key = (path, about.st_ctime_ns, about.st_size)
        if key in self._decoded:
            return self._decoded[key].copy()
        image = read_image(path)
        if self._decoded_bytes + image.nbytes <= MAX_CACHE_BYTES:
            self._decoded[key] = image.copy()
            self._decoded_bytes += image.nbytes
        return image
