"""What a microscope image shows of a surface, as the roughness model reads it."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # float32

PREPROCESSING = "luma; at most 640 x 480 px in area; logarithm; second derivatives at 6 octaves"
WORKING_PIXELS = 640 * 480
MIN_SIDE_PX = 128  # of the working image, so that the coarsest octave still has an interior
OCTAVES = 6
RELIEF_OCTAVE = 2
HISTOGRAM_SHAPE = (16, 16)  # steps and bins of the BiLSTM's sequence
CLIPPED_LEVEL = 250


@dataclass(frozen=True)
class Texture:
    relief: Floats  # (height / 4, width / 4) local contrast of the Y channel
    histogram: Floats  # (256,) share of pixels at each grey level
    mean: float  # grey levels, 0 to 255
    deviation: float
    energies: Floats  # (OCTAVES * 5,) log mean absolute curvature in five directions, finest first

    @property
    def clipped(self) -> float:
        """The share of pixels that are white, or nearly."""
        return float(self.histogram[CLIPPED_LEVEL:].sum())


def working_image(image: NDArray[Any]) -> Floats:
    """An 8- or 16-bit image in grey levels of 0 to 255, shrunk to at most WORKING_PIXELS."""
    scale = (WORKING_PIXELS / image.size) ** 0.5
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    grey: Floats = image.astype(np.float32) / (np.iinfo(image.dtype).max // 255)
    return grey


def describe(grey: Floats) -> Texture:
    """The texture of a `working_image`. Taking the logarithm makes it nearly blind to exposure."""
    octaves = [cv2.log(grey + 8)]  # the offset keeps the noise of shadows from dominating
    while len(octaves) < OCTAVES:
        octaves.append(cv2.pyrDown(octaves[-1]))
    coarse = octaves[RELIEF_OCTAVE]
    lighting = cv2.blur(cv2.blur(coarse, (17, 17)), (17, 17))
    mean, deviation = cv2.meanStdDev(grey)
    return Texture(
        relief=np.arcsinh(50 * (coarse - lighting)),  # linear for paper's shading, compressive for glints
        histogram=cv2.calcHist([cv2.convertScaleAbs(grey)], [0], None, [256], [0, 256]).ravel() / grey.size,
        mean=mean.item(),
        deviation=deviation.item(),
        energies=np.log([_curvatures(octave) for octave in octaves], dtype=np.float32).ravel(),
    )


def _curvatures(octave: Floats) -> list[float]:
    # Second derivatives ignore the slope of uneven lighting, which first derivatives take for texture.
    xx, yy, xy = (cv2.Sobel(octave, -1, *order)[1:-1, 1:-1] for order in ((2, 0), (0, 2), (1, 1)))
    return [cv2.norm(band, cv2.NORM_L1) / band.size + 1e-4 for band in (xx + yy, xx, yy, xy, xx - yy)]
