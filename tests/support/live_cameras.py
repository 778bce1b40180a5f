"""Scenes that can be told apart after a camera has added its noise."""

import time

import cv2
import numpy as np


def scene(number):
    return np.random.default_rng(number).integers(0, 256, (120, 160), dtype=np.uint8)


def shows(image, number):
    return image is not None and np.array_equal(image >> 1, scene(number) >> 1)


def write_video(path, frames):
    """A lossless file of BGR frames."""
    height, width = frames[0].shape[:2]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 30, (width, height))
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def eventually(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.01)
