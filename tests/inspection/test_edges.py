"""Every limit holds on narrow arms, and in the strips that the grid leaves."""

from functools import cache

import numpy as np
import pytest
from support.parts import inspector, judge_from, on_background

from speckleqc.inspection.following import Follower
from speckleqc.inspection.inspector import Findings
from speckleqc.synth.motions import affine
from speckleqc.synth.scenes import make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

Y, X = np.indices((400, 445))
WITH_ARM = (X < 200) | ((Y >= 165) & (Y < 185) & (X < 440))
END = {"name": "end", "limits": {"max_px": 0.35}}
RULES = {
    "moving": {"limits": {"moving_px": 0.35, "max_moving_cells": 0}},
    "strain": {"limits": {"max_strain": 0.005}},
    "zone": {"zones": [END | {"box_px": [402, 0, 43, 400]}]},
    "point": {"points": [END | {"at_px": [422, 175]}]},
    "extensometer": {"extensometers": [END | {"from_px": [100, 175], "to_px": [422, 175]}]},
}


@cache
def pulled(length_px, start_px, width=445):
    """Stretched from `start_px` on, and more so towards the right edge."""

    def motion(x, y):
        return 0.1 + length_px * np.clip((x - start_px) / (width - 5 - start_px), 0, 1.3) ** 2, 0 * y

    return make_scene(1, (400, width), motion, grain_px=2.5, correlation=0.98)


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("place", ["strip", "arm"])
def test_a_sound_end_passes_and_a_pulled_one_does_not(rules, place):
    part, start_px = (WITH_ARM, 250) if place == "arm" else (True, 395)
    for length_px in (0, 1.5):
        scene = pulled(length_px, start_px)
        judge = judge_from(on_background(scene.reference, part), **{"limits": {"max_px": 5}} | RULES[rules])
        assert bool(set(judge(on_background(scene.image, part, 1)).codes) - {"spot"}) == bool(length_px)


@pytest.mark.parametrize("step_px", [40, 45])
def test_a_step_that_ends_short_of_the_edge_leaves_no_strip_unjudged(step_px):
    scene = pulled(3, 250, 400)
    assert judge_from(scene.reference, step_px=step_px, limits={"max_px": 1.5})(scene.image).verdict == "FAIL"


@pytest.mark.parametrize("degrees", [0, 2])
def test_the_thin_strip_beside_a_mask_reads_within_its_uncertainty(degrees):
    motion = affine((150, 150), degrees=degrees)
    for seed in range(6):
        scene = make_scene(seed, (300, 300), motion, correlation=0.95)
        cells = judge_from(scene.reference, ignore=[{"box_px": [10, 10, 140, 140]}])(
            scene.image
        ).field.edge_cells
        x, y, dx, dy, sigma = np.transpose(cells)
        assert (np.abs(np.subtract(motion(x, y), [dx, dy])) < 4 * sigma).all()
        assert np.minimum(x, y).max() < 20


@pytest.mark.parametrize("step_px", [20, 35, 40])
def test_a_moving_arm_is_one_patch_at_any_step(step_px):
    scene, limits = pulled(0, 250), {"moving_px": 1, "max_moving_cells": 2}
    zone = {"name": "arm", "box_px": [255, 0, 190, 400], "limits": limits}
    judge = judge_from(on_background(scene.reference, WITH_ARM), step_px=step_px, zones=[zone], limits={})
    assert "moving_patch_limit" in judge(np.roll(on_background(scene.image, WITH_ARM, 1), 2, axis=0)).codes


def test_a_thin_arm_is_not_forgotten_when_its_cells_fail_in_a_chain():
    rng, part = np.random.default_rng(0), (X < 200) | ((Y >= 165) & (Y < 181) & (X < 390))
    surface, rules = Surface(rng, X.shape, 2.5, spare_px=20), inspector(limits={"max_px": 0.6})
    follower = Follower(rules, rules.baseline(on_background(Sensor().expose(rng, surface.light()), part)))
    for step in range(1, 17):
        surface, findings, length_px = surface.decorrelated(rng, 0.9), Findings(), max(step - 6, 0) / 5
        light = surface.light(lambda x, y, px=length_px: (0.1 + px * np.clip(x / 190 - 1.1, 0, 1), 0 * y))
        follower.add_displacement(findings, on_background(Sensor().expose(rng, light), part, step))
        assert findings.reasons or length_px < 0.8
    assert findings.carried and len(findings.displacement.edge_cells) >= 3
