import numpy as np
import pytest
from support.fields import field_of
from support.figures import result_of
from support.parts import inspector

from speckleqc.errors import InputError
from speckleqc.inspection.areas import Layout
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.inspector import Findings
from speckleqc.recipe import DisplacementRecipe, load_recipe
from speckleqc.synth.line import Defect, make_part

TIP = {"name": "tip", "at_px": [210, 190]}
SPAN = {"name": "span", "from_px": [100, 200], "to_px": [700, 200]}


def assessed(motion, noise_px=0.0, **recipe):
    section = DisplacementRecipe.model_validate(recipe)
    assessment = Assessment(field_of(motion, noise_px=noise_px), section, Layout(section, (1000, 1000)))
    return {figure.name: figure for figure in assessment.figures()}, assessment.reasons()


def stretch(x, y):
    return 0.01 * x, -0.002 * y


@pytest.mark.parametrize("at_px", [(210, 190), (24.5, 24.5), (0, 0), (999, 3)])
def test_a_point_reads_the_motion_at_its_place_up_to_the_rim(at_px):
    figures, _ = assessed(stretch, mm_per_px=0.1, points=[{"name": "tip", "at_px": at_px}])
    dx, dy = np.multiply(stretch(*at_px), 0.1)
    read = [figures[f"tip.{name}"].value for name in ("dx", "dy", "displacement")]
    assert read == pytest.approx([dx, dy, np.hypot(dx, dy)], abs=1e-5)
    assert figures["tip.dx"].unit == "mm"


def test_an_extensometer_reads_stretch_and_not_a_turn():
    figures, _ = assessed(stretch, extensometers=[SPAN])
    assert (figures["span.change"].value, figures["span.strain"].value) == pytest.approx((6, 0.01))

    def turn(x, y):
        moved = (x + 1j * y) * (np.exp(0.1j) - 1)
        return moved.real, moved.imag

    assert assessed(turn, extensometers=[SPAN])[0]["span.change"].value == pytest.approx(0, abs=1e-6)


def test_an_extensometers_limit_holds_for_shortening():
    span = SPAN | {"limits": {"max_strain": 0.005}}
    figures, (reason,) = assessed(lambda x, y: (-0.01 * x, 0 * y), extensometers=[span])
    assert (reason.code, reason.figure, reason.at_px) == ("strain_limit", "span.strain", (400, 200))
    assert (figures["span.strain"].min_limit, figures["span.strain"].limit) == (-0.005, 0.005)


@pytest.mark.parametrize(
    ("limit_px", "codes"), [(1.2, []), (1.01, ["uncertain"]), (0.8, ["displacement_limit"])]
)
def test_a_points_limit_has_a_guard_band(limit_px, codes):
    tip = TIP | {"limits": {"max_px": limit_px}}
    _, reasons = assessed(lambda x, y: (1 + 0 * x, 0 * y), noise_px=0.02, points=[tip])
    assert [reason.code for reason in reasons] == codes


def test_a_point_on_a_lost_cell_is_null_and_cannot_pass_its_limit():
    def holed(x, y):
        return np.where(np.hypot(x - 224.5, y - 174.5) < 1, np.nan, 0), 0 * y

    figures, reasons = assessed(holed, points=[TIP])
    assert (figures["tip.displacement"].value, reasons) == (None, [])
    _, (reason,) = assessed(holed, points=[TIP | {"limits": {"max_px": 1}}])
    assert (reason.code, reason.figure) == ("unmeasured", "tip.displacement")


def test_a_reason_agrees_with_its_figure_and_names_its_cells():
    seam = {"name": "seam", "box_px": [0, 0, 200, 50], "limits": {"max_px": 1}}
    figures, (reason,) = assessed(stretch, mm_per_px=0.1, zones=[seam])
    assert (figures["seam.max"].limit, figures["seam.max"].unit) == (0.1, "mm")
    assert reason.message == "Displacement of 0.1746 mm in zone 'seam' is over the limit of 0.1 mm."
    assert (reason.figure, reason.cells, reason.at_px) == ("seam.max", [2, 3], (174.5, 24.5))


def test_a_figure_that_is_not_judged_has_no_limit():
    figures, _ = assessed(stretch, judge=False, limits={"max_px": 1})
    assert figures["max"].value > 1
    assert not any(figure.judged for figure in figures.values())


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ("points: [{name: a}]", "exactly one of at_px and at_mm"),
        ("points: [{name: a, at_mm: [1, 1]}]", "no scale"),
        ("extensometers: [{name: a, from_px: [1, 1], to_px: [1, 1]}]", "both ends"),
        ("points: [{name: a, at_px: [1, 1]}], zones: [{name: a, box_px: [0, 0, 9, 9]}]", "used twice"),
        ("points: [{name: a, at_px: [1, 1200]}]", "outside the frame"),
    ],
)
def test_a_place_that_cannot_be_used_is_refused(tmp_path, keys, error):
    (path := tmp_path / "recipe.yaml").write_text(f"name: r\ndisplacement: {{{keys}}}")
    with pytest.raises(InputError, match=error):
        Layout(load_recipe(path).displacement, (1000, 1000))


def test_a_reject_for_a_spot_leads_with_it_and_names_its_place():
    part = make_part(1, 400, Defect.WET_SPOT)
    rules, findings = inspector(mm_per_px=0.05, limits={"max_px": 2, "max_spot_mm": 1}), Findings()
    rules.add_displacement(findings, rules.baseline(part.before), part.after)
    result = result_of(reasons=findings.reasons).model_copy(update={"figures": findings.figures})
    (spot,), box = result.faulty_figures, part.box
    assert (spot.name, spot.limit, spot.value) == ("spot", 1, pytest.approx(0.05 * box.width, rel=0.15))
    middle = box.left + box.width / 2, box.top + box.height / 2
    assert result.ranked_reasons[0].at_px == pytest.approx(middle, abs=10)
    assert {each.name: each.value for each in result.figures}["spots"] == 1
