"""The frames that a command was given: image files, folders of them, and videos."""

import logging
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import cv2

from speckleqc.errors import InputError
from speckleqc.images import VIDEO_SUFFIXES, Image, image_files, luma, read_image

UNCOUNTED_FRAMES = 2  # some containers only estimate their length


class NamedFrame(NamedTuple):
    path: Path  # for a video, its path and then "#" and the frame's number from 0
    image: Image


class Frames:
    """In the order given, and read one frame ahead. A folder's images are in natural name order."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.files = [file for path in paths for file in (image_files(path) if path.is_dir() else [path])]
        self._lengths = {path: _length(path) for path in self.files if path.suffix.lower() in VIDEO_SUFFIXES}

    def __len__(self) -> int:
        return sum(self._lengths.get(path, 1) for path in self.files)

    def __iter__(self) -> Iterator[NamedFrame]:
        frames = self._read()
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, frames, None)
            while frame := coming.result():
                coming = reader.submit(next, frames, None)
                yield frame

    def _read(self) -> Iterator[NamedFrame]:
        for path in self.files:
            if path in self._lengths:
                yield from _video_frames(path, self._lengths[path])
            else:
                yield NamedFrame(path, read_image(path))


def _video_frames(path: Path, length: int) -> Iterator[NamedFrame]:
    with _opened(path) as video:
        for number in range(length):
            found, pixels = video.read()
            if not found:
                raise InputError(f"Frame {number} of {path} cannot be read. Save or copy the video again.")
            yield NamedFrame(Path(f"{path}#{number}"), luma(pixels))


def _length(path: Path) -> int:
    """The frames are counted, because the header of a file that was cut short still gives them all."""
    with _opened(path) as video:
        length, stated = sum(1 for _ in iter(video.grab, False)), round(video.get(cv2.CAP_PROP_FRAME_COUNT))
    if not length:
        raise InputError(f"{path} is damaged or not a video. Save it again, or give its frames as images.")
    if length < stated - UNCOUNTED_FRAMES:
        logging.warning(f"Only {length} of about {stated} frames of {path} can be read. Is the file whole?")
    return length


@contextmanager
def _opened(path: Path) -> Iterator[cv2.VideoCapture]:
    if not path.is_file():
        raise InputError(f"Cannot read the video {path}: No such file. Check the path.")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: the errors here are worded for users
    with path.open("rb") as file:  # OpenCV cannot take every name, such as one that is not UTF-8
        video = cv2.VideoCapture(f"/dev/fd/{file.fileno()}", cv2.CAP_FFMPEG)
        try:
            yield video
        finally:
            video.release()
