"""The figures beside a live picture, with the doctor's own findings."""

import math
from typing import Any

import numpy as np

from speckleqc.displacement.prepare.speckle_size import speckle_px
from speckleqc.images import full_scale
from speckleqc.recipe import Recipe
from speckleqc.service.doctor.picture import clipped_share, judge_frame
from speckleqc.service.doctor.precision import expected_noise_px
from speckleqc.service.workbench.viewfinder import LiveFrame

BINS = 64
SAMPLED_ROWS = 300
MAX_MAP_SIDE = 100  # cells


def quality(role: str, frame: LiveFrame, recipe: Recipe) -> dict[str, Any]:
    image, white = frame.image, full_scale(frame.image)
    rows = image[:: max(len(image) // SAMPLED_ROWS, 1)]
    levels = np.minimum(rows.astype(np.float32) / white, 1)
    counts = np.histogram(levels, BINS, (0, 1))[0]
    figures = {
        "findings": [finding._asdict() for finding in judge_frame(role, image, recipe)],
        "histogram": np.round(counts / counts.max(), 3).tolist(),
        "level": float(levels.mean()),
        "clipped": clipped_share(image, white),
        # The steps between neighbours, against the brightness. The best focus makes this largest.
        "focus": float(100 * np.abs(np.diff(levels)).mean() / max(levels.mean(), 1 / white)),
        "size_px": speckle_px(image),
    }
    if role == "speckle" and recipe.displacement and frame.before is not None:
        cell_px = recipe.displacement.cell_px
        noise_px = expected_noise_px(frame.before, image, cell_px)
        if noise_px.size:
            step, median_px = math.ceil(max(noise_px.shape) / MAX_MAP_SIDE), float(np.median(noise_px))
            shown = np.where(np.isfinite(noise_px), noise_px.round(5), None)[::step, ::step]  # type: ignore[call-overload]
            figures["precision"] = {
                "cell_px": cell_px * step,
                "noise_px": shown.tolist(),
                "median_px": median_px if math.isfinite(median_px) else None,
            }
    return figures
