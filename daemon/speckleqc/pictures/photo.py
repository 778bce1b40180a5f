"""Camera frames, made fit for a screen."""

import cv2
import numpy as np

from speckleqc.images import Image, full_scale


def shrunk_to_bytes(image: Image, longest_px: int) -> Image:
    """8 bits up to the sensor's own white level, so that a dark frame still looks dark."""
    white = full_scale(image)
    if (factor := longest_px / max(image.shape)) < 1:
        height, width = (max(round(side * factor), 1) for side in image.shape)
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.convertScaleAbs(image, alpha=255 / white))
