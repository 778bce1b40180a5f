import re

import numpy as np
from support.station import write_images

from speckleqc.review.detection import a90_95
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene

SIZES = np.geomspace(4, 48, 60)


def test_the_bound_holds_in_about_95_of_100_studies():
    rng, true_a90 = np.random.default_rng(0), 16
    chance = 1 / (1 + (SIZES / true_a90) ** -6 / 9)
    bounds = np.array([a90_95(SIZES, rng.random(60) < chance) for _ in range(100)])
    assert 88 <= (bounds >= true_a90).sum() <= 99
    assert np.median(bounds) < 1.4 * true_a90


def test_what_is_never_or_only_sometimes_caught_has_no_bound():
    assert a90_95(SIZES, np.zeros(60, bool)) is None
    assert a90_95(SIZES, np.arange(60) % 2 == 0) is None


def test_gauge_reports_the_size_that_the_recipe_catches(cli, tmp_path):
    scenes = [make_scene(seed, (250, 250), Shift(0.1 * seed, 0.1), correlation=0.9) for seed in range(4)]
    write_images(tmp_path / "before", [scene.reference for scene in scenes])
    write_images(tmp_path / "after", [scene.image for scene in scenes[:3]] + [scenes[0].image[::-1]])

    def caught_px(allowed_px):
        recipe = tmp_path / "recipe.yaml"
        trust = f"{{max_spot_px: {allowed_px}, max_failed_share: 0.2}}"
        recipe.write_text(f"name: a\ndisplacement: {{limits: {{max_px: 1}}, trust: {trust}}}")
        report = cli(
            "gauge", "--recipe", recipe, "--good", tmp_path / "after", "--before", tmp_path / "before"
        )
        assert "3 of 4 good parts pass (75.0%)" in report
        return int(re.search(r"Spot +(\d+) px", report)[1])

    assert 10 < caught_px(0) < 25 < caught_px(40)


def test_measure_without_a_limit_says_that_nothing_was_judged(cli, tmp_path):
    scene = make_scene(1, (400, 400), Shift(40, 0))
    files = write_images(tmp_path, [scene.reference, scene.image])
    words = cli("measure", *files)
    assert "Nothing was judged" in words and "PASS" not in words
    assert '"verdict":"PASS"' in cli("measure", *files, "--json")
