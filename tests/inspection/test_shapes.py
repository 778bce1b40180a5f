"""Masks and zones as circles and polygons."""

import numpy as np
import pytest
from support.figures import result_of

from speckleqc.errors import InputError
from speckleqc.inspection.areas import Layout
from speckleqc.pictures.marks import outlines
from speckleqc.recipe import DisplacementRecipe, load_recipe

Y, X = np.indices((200, 300))
LIMITED = {"name": "seal", "limits": {"max_px": 1}}


def layout(**keys):
    return Layout(DisplacementRecipe.model_validate({"mm_per_px": 0.1} | keys), X.shape)


@pytest.mark.parametrize(
    ("area", "depth_px"),
    [
        ({"circle_px": [20, 90, 50]}, 50 - np.hypot(X - 20, Y - 90)),
        ({"circle_mm": [2, 9, 5]}, 50 - np.hypot(X - 20, Y - 90)),
        ({"polygon_px": [[-10, -10], [160, -10], [-10, 160]]}, (150 - X - Y) / 2**0.5),
        ({"polygon_mm": [[-1, -1], [16, -1], [-1, 16]]}, (150 - X - Y) / 2**0.5),
    ],
)
def test_a_mask_covers_its_shape_to_a_pixel(area, depth_px):
    measured = layout(ignore=[area]).measured
    assert not measured[depth_px > 1].any()
    assert measured[depth_px < -1].all()


@pytest.mark.parametrize(
    "area", [{"circle_px": [310, 100, 40]}, {"polygon_px": [[0, 0], [900, 0], [0, 900]]}]
)
def test_a_zone_mostly_outside_the_frame_is_refused(area):
    with pytest.raises(InputError, match="outside the frame"):
        layout(zones=[LIMITED | area])


@pytest.mark.parametrize(
    ("area", "cause"),
    [
        ("polygon_px: [[0, 0], [5, 5], [9, 9]]", "on one line"),
        ("polygon_px: [[0, 0], [5, 5]]", "at least 3"),
        ("circle_px: [5, 5, 0]", "greater than 0"),
        ("circle_mm: [5, 5, 1]", "no scale"),
        ("circle_px: [5, 5, 1], box_px: [0, 0, 9, 9]", "exactly one"),
    ],
)
def test_a_wrong_shape_is_explained(tmp_path, area, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        load_recipe(tmp_path / "r.yaml", f"name: r\ndisplacement:\n  ignore: [{{{area}}}]".encode())


def test_pictures_outline_a_circle():
    recipe = {"displacement": {"mm_per_px": 0.1, "zones": [LIMITED | {"circle_mm": [2, 9, 5]}]}}
    assert np.hypot(*np.subtract(outlines(result_of(), recipe)["seal"][0], (20, 90)).T) == pytest.approx(50)
