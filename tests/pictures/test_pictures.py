"""Pictures are checked by what their figures hold, and by being written."""

import json
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from support.fields import field_of
from support.station import write_images

from speckleqc.displacement.field import Field, Status
from speckleqc.displacement.grid import Grid
from speckleqc.errors import InputError
from speckleqc.inspection.areas import Layout
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.sections import displacement_section
from speckleqc.pictures import ALL_KINDS, save_picture
from speckleqc.pictures.maps import MAX_ARROWS, draw_map
from speckleqc.pictures.photo import shrunk_to_bytes
from speckleqc.recipe import DisplacementRecipe, Recipe
from speckleqc.records.result import Result

CELL_PX = 50


def section(dx, dy=0.0, status=Status.VALID, **recipe):
    shape = np.multiply(dx.shape, CELL_PX)
    grid, status = Grid(tuple(shape), CELL_PX), np.broadcast_to(status, dx.shape).astype(np.uint8)
    lost = np.where(status == Status.VALID, 0, np.nan)
    field = Field(CELL_PX, grid.x, grid.y, dx + lost, dy + lost, 0.01 + lost, 1 + lost, status, 0.5 + lost)
    recipe = DisplacementRecipe(**recipe)
    return displacement_section(field, Assessment(field, recipe, Layout(recipe, tuple(shape))), recipe)


def result(displacement, part_id="A-1"):
    known = {"id": 1, "time": "", "station": None, "source": "replay", "recipe": {"name": "r", "digest": "d"}}
    return Result(**known, part_id=part_id, verdict="FAIL", reasons=[], displacement=displacement)


def stored(**displacement):
    return json.loads(Recipe(name="r", displacement=displacement).content)


def drawn(kind, displacement, recipe=None):
    figure = Figure()
    draw_map(figure, kind, result(displacement), None, recipe)
    return figure


def arrows(figure):
    return next(each for each in figure.axes[0].collections if isinstance(each, Quiver))


def test_arrows_point_where_the_material_went_in_millimetres():
    figure = drawn("arrows", section(np.full((2, 3), 2.0), 1.0, mm_per_px=0.1))
    axes, found = figure.axes[0], arrows(figure)
    assert (found.U[0], found.V[0], found.X[0], found.Y[0]) == pytest.approx((0.2, 0.1, 2.45, 2.45))
    assert found.angles == "xy"
    assert axes.yaxis_inverted()
    assert (axes.get_xlabel(), axes.get_title()) == ("x (mm)", "Up to 0.2236 mm")


def test_thinned_arrows_keep_the_one_cell_that_moved(tmp_path):
    dx = np.zeros((200, 250))
    dx[101, 53] = 3
    large = section(dx)
    found = arrows(drawn("arrows", large))
    assert found.N <= MAX_ARROWS**2
    assert (found.U.max(), found.X[found.U.argmax()]) == (3, 53 * CELL_PX + 24.5)
    save_picture(tmp_path / "large.png", result(large), None)


def test_a_map_shows_what_was_judged_when_rigid_motion_is_removed():
    dx = np.full((6, 6), 20.0)
    dx[2, 2] += 1.5
    judged = section(dx, remove_rigid_motion=True)
    shown = drawn("displacement", judged).axes[0].images[0].get_array()
    assert shown.max() == pytest.approx(judged.max_px) == pytest.approx(1.5)


def test_strain_keeps_its_sign():
    squeezed = -0.01 * CELL_PX * np.indices((4, 4))[1]
    shown = drawn("strain", section(squeezed)).axes[0].images[0].get_array()
    assert np.allclose(shown, -0.01, atol=1e-4)


def test_the_limit_sets_the_scale_of_a_still_part_and_zones_are_drawn():
    zone = {"name": "seam", "box_mm": [1, 2, 3, 4], "limits": {"max_px": 1}}
    recipe = stored(mm_per_px=0.1, limits={"max_mm": 0.3, "max_px": 5}, zones=[zone])
    axes, bar = drawn("displacement", section(np.full((4, 4), 0.01), mm_per_px=0.1), recipe).axes
    assert bar.lines[0].get_ydata()[0] == pytest.approx(0.3)
    assert axes.images[0].norm.vmax > 0.3
    assert axes.patches[0].get_path().get_extents().bounds == pytest.approx((1, 2, 3, 4))


def test_failed_cells_are_counted_by_cause_and_never_drawn_as_zero():
    status = np.array([[0, 1, 2, 3], [4, 5, 6, 7], [7, 0, 0, 0]])
    mixed = section(np.ones(status.shape), status=status)
    figure = drawn("failed", mixed)
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert (len(labels), labels[-1]) == (7, "decorrelated (2)")
    assert len({line.get_marker() for line in figure.axes[0].lines}) == 7
    assert figure.axes[0].get_title() == "7 of 11 cells have no vector"
    assert np.array_equal(drawn("displacement", mixed).axes[0].images[0].get_array().mask, status != 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize(("shape", "status"), [((1, 1), 0), ((1, 40), 0), ((5, 5), Status.DARK)])
def test_every_kind_copes_with_a_poor_field(tmp_path, kind, shape, status):
    poor = section(np.zeros(shape), status=status, remove_rigid_motion=True)
    reference = np.zeros(np.multiply(shape, CELL_PX), np.uint16)
    save_picture(tmp_path / "a.png", result(poor), reference, kind, stored(limits={"max_px": 0}))
    assert np.ptp(PIL.Image.open(tmp_path / "a.png").convert("L")) > 200


@pytest.mark.filterwarnings("error")
@settings(max_examples=10)
@given(st.text(max_size=200).map(lambda text: "$\\nosuch_$" + text))
def test_any_part_id_is_drawn_as_text(tmp_path_factory, part_id):
    path = tmp_path_factory.mktemp("picture") / "a.svg"
    save_picture(path, result(None, part_id), None)
    assert "FAIL   $\\nosuch_$" in path.read_text()


@pytest.mark.parametrize(
    ("name", "start"), [("a.PNG", b"\x89PNG"), ("a.jpg", b"\xff\xd8"), ("a.pdf", b"%PDF")]
)
def test_the_suffix_gives_the_format(tmp_path, name, start):
    save_picture(tmp_path / name, result(section(np.ones((3, 3)))), None)
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(("name", "message"), [("a.doc", "End it in .png"), ("no/a.png", "No such file")])
def test_a_file_that_cannot_be_written_is_explained(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        save_picture(tmp_path / name, result(None), None)
    assert not list(tmp_path.iterdir())


def test_a_reject_is_drawn_with_the_figure_and_the_cells_that_broke_a_limit(tmp_path):
    drawing = np.zeros((200, 200), np.uint8)
    drawing[:50] = 255
    seam = {"name": "seam", "image": write_images(tmp_path, [drawing])[0], "limits": {"max_mm": 0.06}}
    recipe = DisplacementRecipe(mm_per_px=0.1, limits={"max_mm": 0.15}, zones=[seam])
    field = field_of(lambda x, y: (np.where(y > 150, 1.2, np.where(x > 150, 0.765, 0)), 0 * y), (200, 200))
    judged = Assessment(field, recipe, Layout(recipe, (200, 200)))
    found = {"reasons": judged.reasons(), "figures": judged.figures()}
    reject, figure = result(displacement_section(field, judged, recipe)).model_copy(update=found), Figure()
    draw_map(figure, "displacement", reject, None, None)
    axes, bar = figure.axes
    assert axes.get_title() == "seam.max 0.0765 mm\nlimit 0.06 mm"
    assert bar.lines[0].get_ydata()[0] == pytest.approx(0.06)
    corners = np.vstack(axes.collections[-1].get_segments())
    assert [*corners.min(axis=0), *corners.max(axis=0)] == pytest.approx([15, 0, 20, 5], abs=0.1)
    assert axes.patches[0].get_xy().max(axis=0) == pytest.approx((20, 5), abs=0.11)


def test_a_limit_that_does_not_judge_is_not_drawn():
    _, bar = drawn("displacement", section(np.ones((4, 4))), stored(judge=False, limits={"max_px": 2})).axes
    assert not bar.lines


def test_a_photo_keeps_its_brightness_whatever_its_bits():
    twelve_bits = np.full((40, 4000), 2049, np.uint16)
    assert np.array_equal(shrunk_to_bytes(twelve_bits, 100), np.full((1, 100), 128))
    assert shrunk_to_bytes(np.full((4, 4), 3, np.uint8), 100).max() == 3


def test_the_daemons_page_does_not_load_matplotlib():
    code = "import sys, speckleqc.web.server; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
