"""What a microscope image shows of a surface, as the roughness model reads it."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from speckleqc.roughness.tiles import repeated_share, tile_maps

Floats = NDArray[Any]  # float32

PREPROCESSING = (
    "luma; at most 640 x 480 px in area; mean set to 150; logarithm; second derivatives at 6 octaves"
)
WORKING_PIXELS = 640 * 480
MIN_SIDE_PX = 128  # of the working image, so that the coarsest octave still has an interior
OCTAVES = 6
RELIEF_OCTAVE = 2
HISTOGRAM_SHAPE = (16, 16)  # steps and bins of the BiLSTM's sequence
CLIPPED_LEVEL = 250
MEAN_LEVEL = 150
LIGHTING_BLUR_PX = 1.25  # at the coarsest octave


@dataclass(frozen=True)
class Texture:
    """`mean`, `deviation` and `clipped` are of the image as it came. The rest includes `gain`."""

    mean: float  # grey levels, 0 to 255
    deviation: float
    clipped: float  # the share of pixels that are white, or nearly
    gain: float
    relief: Floats  # (height / 4, width / 4) local contrast of the Y channel
    histogram: Floats  # (256,) share of pixels at each grey level
    energies: Floats  # (OCTAVES * 5,) log mean absolute curvature in five directions, finest first
    shading: float  # the contrast of the lamp's own pattern, which haze lowers and roughness does not
    tiles: Floats  # see `tile_maps`
    repeated_share: float


def working_image(image: NDArray[Any]) -> Floats:
    """An 8- or 16-bit image in grey levels of 0 to 255, shrunk to at most WORKING_PIXELS."""
    scale = (WORKING_PIXELS / image.size) ** 0.5
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    grey: Floats = image.astype(np.float32) / (np.iinfo(image.dtype).max // 255)
    return grey


def describe(grey: Floats, *, levelled: bool = True) -> Texture:
    """The texture of a `working_image`. A levelled one is the same under a brighter or dimmer lamp."""
    mean, deviation = (each.item() for each in cv2.meanStdDev(grey))
    gain = MEAN_LEVEL / max(mean, 1) if levelled else 1.0
    level = cv2.addWeighted(grey, gain, grey, 0, 8)  # the offset keeps the noise of shadows from dominating
    octaves = [cv2.log(level, level)]
    while len(octaves) < OCTAVES:
        octaves.append(cv2.pyrDown(octaves[-1]))
    bands = [_curvatures(octave) for octave in octaves]
    coarse = octaves[RELIEF_OCTAVE]
    lighting = cv2.blur(cv2.blur(coarse, (17, 17)), (17, 17))
    shares = cv2.calcHist([cv2.convertScaleAbs(grey)], [0], None, [256], [0, 256]).ravel() / grey.size
    return Texture(
        mean=mean,
        deviation=deviation,
        clipped=float(shares[CLIPPED_LEVEL:].sum()),
        gain=gain,
        relief=np.arcsinh(50 * (coarse - lighting)),  # linear for paper's shading, compressive for glints
        histogram=_stretched(shares, gain),
        energies=np.log([_energies(*each) for each in bands], dtype=np.float32).ravel(),
        shading=float(cv2.GaussianBlur(octaves[-1], (0, 0), LIGHTING_BLUR_PX).std()),
        tiles=tile_maps([*bands[0][1:3], bands[1][0], bands[2][0]], coarse),
        repeated_share=repeated_share(bands[0][0]),
    )


def _stretched(shares: Floats, gain: float) -> Floats:
    """The histogram after a gain. Counting the scaled pixels would leave empty bins, which show the gain."""
    edges = np.arange(len(shares) + 1) - 0.5
    below = np.interp(edges[1:-1], edges * gain, np.append(0, shares.cumsum(dtype=float)))
    return np.asarray(np.diff(below, prepend=0, append=1).clip(0), np.float32)


def _curvatures(octave: Floats) -> list[Floats]:
    """The Laplacian, and the second derivatives xx, yy and xy. They ignore the slope of uneven lighting."""
    xx, yy, xy = (cv2.Sobel(octave, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    return [xx + yy, xx, yy, xy]


def _energies(*curvatures: Floats) -> list[float]:
    """The mean size of each, and of xx - yy."""
    inner = [band[1:-1, 1:-1] for band in curvatures]
    sums = [*(cv2.norm(band, cv2.NORM_L1) for band in inner), cv2.norm(inner[1], inner[2], cv2.NORM_L1)]
    return [each / inner[0].size + 1e-4 for each in sums]
