import re
import shutil

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.parts import inspector, on_background
from support.station import part, write_images

from speckleqc.recipe import load_recipe
from speckleqc.review.gauge_readings import Limit, read_displacement
from speckleqc.review.gauge_report import Folders, report
from speckleqc.review.repeatability import Study
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.synth.line import Defect
from speckleqc.synth.motions import Shift
from speckleqc.synth.rough import rough_surface
from speckleqc.synth.scenes import make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

MAX_PX = Limit("displacement", None, "max_px")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("gauge"), np.random.default_rng(0)
    surface = Surface(rng, (300, 300), 3.5)
    shakes = rng.normal(0, 0.05, (25, 2))
    write_images(folder / "still", [Sensor().expose(rng, surface.light(Shift(*each))) for each in shakes])
    parts = [part(seed=seed, loose=True) for seed in range(6)] + [part(Defect.LASER_OFF, 6)]
    write_images(folder / "before", [each.before for each in parts])
    write_images(folder / "after", [each.after for each in parts])
    write_images(folder / "surfaces", [rough_surface(seed, 2.5 + seed / 10) for seed in range(6)])
    return folder


def write_recipe(folder, **sections):
    (folder / "recipe.yaml").write_text(yaml.safe_dump({"name": "carton", **sections}))
    return folder / "recipe.yaml"


def test_the_figures_follow_their_definitions():
    study = Study(MAX_PX, 2.0, 2.0, still=[0.01, 0.02, 0.03], good=[0.4, 0.5, 0.6])
    assert (study.repeatability, study.noise_floor, study.noise_share) == pytest.approx((0.01, 0.05, 0.025))
    assert (study.ppk, study.worst, study.beyond, study.proposal) == pytest.approx((5, 0.6, 0, 0.9))
    lower = Study(Limit("roughness", None, "min_ra_um"), 2.0, 4.0, still=[2.9, 3, 3.1], good=[1.5, 2, 2.5])
    assert (lower.noise_share, lower.ppk, lower.beyond) == pytest.approx((0.15, 0, 1))


readings = st.lists(st.floats(1e-4, 100), min_size=2, max_size=10)


@given(readings, readings)
def test_a_proposed_limit_is_capable_and_clear_of_the_noise(still, good):
    proposal = Study(MAX_PX, None, None, still, good).proposal
    study = Study(MAX_PX, proposal, proposal, still, good)
    assert not study.beyond and study.noise_share < 0.1001
    assert study.ppk is None or study.ppk > 1.3299


def test_a_shaking_camera_is_measured_and_too_noisy_for_a_tight_limit(cli, images, tmp_path):
    recipe = write_recipe(tmp_path, displacement={"limits": {"max_px": 0.3}})
    text = cli("gauge", "--recipe", recipe, "--still", images / "still")
    assert float(re.search(r"repeat to (\S+) px", text)[1]) == pytest.approx(0.05, rel=0.25)
    assert "TOO NOISY" in text and yaml.safe_load(text) is None


def test_pairs_give_a_recipe_that_passes_good_parts_and_fails_a_slip(cli, images, tmp_path, caplog):
    zones = [{"name": "seal", "box_px": [50, 50, 100, 100], "limits": {"max_px": 0.001}}]
    section = {"reference": "per_part", "remove_rigid_motion": True, "limits": {"max_px": 5}, "zones": zones}
    recipe = write_recipe(tmp_path, displacement=section)
    assert "--before" in cli("gauge", "--recipe", recipe, "--good", images / "after", status=2)
    text = cli("gauge", "--recipe", recipe, "--good", images / "after", "--before", images / "before")
    assert re.search(r"zone 'seal'.*\n.*\n.*NOT CAPABLE.* 6 beyond", text)
    assert re.search(r"Left out .*7.png.*dark", text) and "Only 6 displacement" in caplog.text
    recipe.write_text(text)
    cli("measure", images / "before/1.png", images / "after/1.png", "--recipe", recipe)
    slip = part(Defect.SLIP, defect_px=1)
    cli("measure", *write_images(tmp_path / "slip", [slip.before, slip.after]), "--recipe", recipe, status=1)


def test_zones_follow_the_parts_as_they_do_at_the_station(tmp_path):
    x, pairs = np.indices((200, 400))[1], []
    for seed, aside_px in enumerate((0, 100)):
        scene = make_scene(seed, (200, 400), lambda x, y: (0.1 + np.clip(1 - x / 150, 0, 1), 0 * y))
        pairs.append(
            [np.roll(on_background(each, x < 300), aside_px, 1) for each in (scene.reference, scene.image)]
        )
    for name, frames in zip(("before", "after"), zip(*pairs, strict=True), strict=True):
        write_images(tmp_path / name, frames)
    rules = inspector(
        follow_part=True, zones=[{"name": "z", "box_px": [150, 0, 50, 200], "limits": {"max_px": 5}}]
    )
    found = read_displacement(rules, tmp_path / "after", tmp_path / "before", still=False)
    assert found.values["displacement", "z", "max_px"] == pytest.approx([0.15, 0.15], abs=0.15)


def test_a_proposed_ra_limit_leaves_room_for_the_guard_band(cli, images, tmp_path):
    recipe = write_recipe(tmp_path, roughness={"model": str(SIMULATED_BUNDLE), "judge": False})
    surfaces = images / "surfaces"
    text = cli("gauge", "--recipe", recipe, "--good-surfaces", surfaces)
    section = yaml.safe_load(text)["roughness"]
    assert "judge" not in section and 3 < section["limits"]["max_ra_um"] < 8
    recipe.write_text(text)
    cli("roughness", *surfaces.iterdir(), "--recipe", recipe)
    assert "noise takes" in cli("gauge", "--recipe", recipe, "--still-surface", surfaces)


def test_the_proposed_recipe_keeps_names_legible(cli, images, tmp_path):
    recipe = write_recipe(tmp_path, name="상자", roughness={"model": str(SIMULATED_BUNDLE)})
    assert "name: 상자" in cli("gauge", "--recipe", recipe, "--good-surfaces", images / "surfaces")


def test_unusable_sets_exit_2(cli, images, tmp_path):
    for number in range(4):
        shutil.copy(images / "still/1.png", tmp_path / f"copy{number}.png")
    refusal = cli("gauge", "--still", tmp_path, status=2)
    assert re.findall(r"Left out .*(copy.)\.png: It has the same pixels", refusal) == [
        "copy1",
        "copy2",
        "copy3",
    ]
    assert "no image named like" in cli("gauge", "--good", tmp_path, "--before", images / "before", status=2)
    assert "not the one in the reference" in cli("gauge", "--good", images / "before", status=2)
    assert "Give --still" in cli("gauge", status=2)


def test_the_limits_of_points_and_extensometers_are_studied_and_proposed(cli, images, tmp_path):
    section = {
        "points": [{"name": "tip", "at_px": [150, 150], "limits": {"max_px": 9}}],
        "extensometers": [
            {"name": "span", "from_px": [50, 150], "to_px": [250, 150], "limits": {"max_strain": 0.5}}
        ],
    }
    recipe = write_recipe(tmp_path, displacement=section)
    text = cli("gauge", "--recipe", recipe, "--still", images / "still")
    assert "max_px at point 'tip': limit 9" in text and "max_strain along extensometer 'span'" in text
    _, text = report(
        load_recipe(recipe), Folders(None, images / "still", None, None, None), plant_defects=False
    )
    proposed = yaml.safe_load(text)["displacement"]
    assert 0.1 < proposed["points"][0]["limits"]["max_px"] < 1
    assert 0 < proposed["extensometers"][0]["limits"]["max_strain"] < 0.001
