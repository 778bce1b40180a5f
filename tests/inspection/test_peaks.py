"""Peaks of motion that every vector reads too low."""

import numpy as np
import pytest
from support.parts import inspector, judge_from

from speckleqc.displacement.stored import stored_field
from speckleqc.inspection import peaks
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.following import Follower
from speckleqc.inspection.inspector import Findings
from speckleqc.synth.motions import Shift, affine, bulge, chain, scaled
from speckleqc.synth.scenes import Patch, make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Box, Surface

SHAPE = (350, 350)
CENTRES = (175, 175), (150, 150), (150, 175), (163, 190), (50, 300)  # a cell's middle, corner and side


def peak(centre, height_px, base_px=0.0):
    """It is one cell wide at half its height."""

    def motion(x, y):
        length = base_px + height_px * 0.5 ** (((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / 25**2)
        return 0.8 * length, -0.6 * length

    return motion


@pytest.mark.parametrize("centre", CENTRES)
@pytest.mark.parametrize(("base_px", "grain_px", "correlation"), [(0, 4, 0.9), (0, 2.5, 1), (0.7, 2.5, 0.98)])
def test_a_peak_that_is_a_little_over_the_limit_does_not_pass(centre, base_px, grain_px, correlation):
    scene = make_scene(
        sum(centre), SHAPE, peak(centre, 1.05 - base_px, base_px), grain_px=grain_px, correlation=correlation
    )
    assert judge_from(scene.reference)(scene.image).verdict == "INVALID"


@pytest.mark.parametrize("centre", CENTRES)
def test_a_peak_well_inside_the_limit_passes(centre):
    scene = make_scene(sum(centre), SHAPE, peak(centre, 0.4), grain_px=2.5, correlation=0.98)
    assert judge_from(scene.reference)(scene.image).codes == []


@pytest.mark.parametrize(("height_px", "verdict"), [(0, "PASS"), (0.55, "INVALID")])
def test_a_peak_is_found_on_a_loose_part(height_px, verdict):
    loose = chain(affine((175, 175), degrees=1), Shift(7.3, -4.6))
    scene = make_scene(1, SHAPE, chain(peak((150, 150), height_px), loose), correlation=0.98)
    judge = judge_from(scene.reference, remove_rigid_motion=True, limits={"max_px": 0.5})
    assert judge(scene.image).verdict == verdict


@pytest.mark.parametrize("step_px", [25, 49])
def test_overlapping_cells_pass_no_peak_either(step_px):
    scene = make_scene(300, SHAPE, peak((150, 150), 1.1), grain_px=2.5, correlation=0.98)
    assert judge_from(scene.reference, step_px=step_px)(scene.image).verdict != "PASS"


@pytest.mark.parametrize(("height_px", "verdict"), [(0, "PASS"), (0.45, "INVALID")])
def test_a_peak_is_not_lost_among_many_harmless_ones(monkeypatch, height_px, verdict):
    monkeypatch.setattr(peaks, "MOST_PEAKS", 2)  # so that a small frame has more
    motion = chain(peak((300, 300), height_px), chain(peak((125, 125), 0.6), peak((475, 475), 0.6)))
    scene = make_scene(4, (600, 600), motion, grain_px=2.5, correlation=0.98)
    zone = {"name": "middle", "box_px": [250, 250, 100, 100], "limits": {"max_px": 0.4}}
    assert judge_from(scene.reference, zones=[zone])(scene.image).verdict == verdict


def test_a_stored_field_keeps_its_peak():
    scene = make_scene(300, SHAPE, peak((150, 150), 1.1), grain_px=2.5, correlation=0.98)
    lenient, rules = judge_from(scene.reference, limits={"max_px": 5})(scene.image), inspector()
    again = Assessment(stored_field(lenient.section), rules.displacement, rules.layout(SHAPE))
    assert (lenient.codes, [reason.code for reason in again.reasons()]) == ([], ["uncertain"])


@pytest.mark.parametrize("heights_px", [[0] * 7 + [1.1], np.arange(13) / 10], ids=["sudden", "slow"])
def test_a_peak_does_not_pass_after_a_carry(heights_px):
    rng, rules = np.random.default_rng(5), inspector(reference="incremental")
    surface = Surface(rng, SHAPE, 2.5, spare_px=20)
    follower = Follower(rules, rules.baseline(Sensor().expose(rng, surface.light())))
    for height_px in heights_px:
        surface, findings = surface.decorrelated(rng, 0.97), Findings()
        light = surface.light(peak((150, 150), height_px, 0.05))
        follower.add_displacement(findings, Sensor().expose(rng, light))
        if not 0.2 < height_px < 1:
            assert bool(findings.reasons) == (height_px >= 1)
    assert findings.carried


def test_a_broad_swelling_is_no_narrow_peak():
    scene = make_scene(2, (600, 600), scaled(bulge((300, 280), 270, 1), 0.75, 600), correlation=0.93)
    assert judge_from(scene.reference)(scene.image).codes == []


def test_the_corner_of_a_slip_inside_the_limit_is_no_peak():
    scene = make_scene(3, (300, 300), patches=[Patch(Box(0, 0, 100, 100), Shift(0, 1.4))])
    assert "uncertain" not in judge_from(scene.reference, limits={"max_px": 2})(scene.image).codes
