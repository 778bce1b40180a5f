import json
import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
import yaml
from support.stored_station import PARTS, RECIPE

from speckleqc.inference.bundle import SHIPPED
from speckleqc.inspection.guard import PASS_SIGMAS


@pytest.fixture
def replay(cli, station, tmp_path):
    """Replay under the station's recipe with some keys changed. Returns the lines by part id."""

    def run(*options, config=station, roughness=None, **displacement):
        recipe = RECIPE | {"name": "trial", "displacement": RECIPE["displacement"] | displacement}
        recipe["roughness"] = roughness or RECIPE["roughness"]
        (tmp_path / "trial.yaml").write_text(yaml.safe_dump(recipe))
        text = cli("replay", config, "--recipe", tmp_path / "trial.yaml", "--json", *options)
        return {line["part_id"]: line for line in map(json.loads, text.splitlines())}

    return run


@pytest.fixture
def without_images(station, tmp_path):
    (tmp_path / "data").mkdir()
    with (
        closing(sqlite3.connect(station.parent / "data/station.db")) as source,
        closing(sqlite3.connect(tmp_path / "data/station.db")) as copy,
    ):
        source.backup(copy)
    shutil.copy(station.parent / "carton.yaml", tmp_path)
    return shutil.copy(station, tmp_path)


def changes(lines):
    return {part_id: line["verdict"] for part_id, line in lines.items() if line["verdict"] != line["was"]}


def test_a_seat_that_was_never_looked_for_is_not_assumed(replay):
    assert "PASS" not in {line["verdict"] for line in replay(follow_part=True).values()}


def test_the_same_limits_change_nothing(cli, station, replay):
    lines = replay()
    assert list(lines) == list(PARTS) and not changes(lines)
    assert (lines["=1+2"]["basis"], lines["<b>"]["basis"]) == ("images", "stored figures")
    assert "7  unchanged" in cli("replay", station)


@pytest.mark.parametrize(
    ("displacement", "expected"),
    [
        ({"limits": {"max_px": 1}}, {"<b>": "FAIL", "007": "FAIL"}),
        ({"limits": {"max_mm": 0.2}}, {"=1+2": "PASS"}),
        ({"remove_rigid_motion": True, "limits": {"max_px": 1}}, {"=1+2": "PASS", "007": "FAIL"}),
        ({"limits": {"max_px": 2, "max_lost_cells": 3}}, {"../x": "FAIL"}),
        ({"zones": [{"name": "far", "box_mm": [10, 10, 5, 5], "limits": {"max_px": 1}}]}, {"<b>": "FAIL"}),
    ],
)
def test_images_and_stored_figures_give_the_same_new_verdicts(replay, without_images, displacement, expected):
    assert changes(replay(**displacement)) == expected
    lines = replay(config=without_images, **displacement)
    assert changes(lines) == expected
    assert {line["basis"] for line in lines.values()} == {"stored figures"}


def test_a_zone_drawn_in_an_image_needs_no_kept_images(replay, tmp_path):
    mask = np.zeros((300, 300), np.uint8)
    mask[200:, 200:] = 255
    cv2.imwrite(str(tmp_path / "zone.png"), mask)
    zones = [{"name": "far", "image": "zone.png", "limits": {"max_px": 1}}]
    assert changes(replay(zones=zones)) == {"<b>": "FAIL"}
    cv2.imwrite(str(tmp_path / "zone.png"), mask[:200])
    assert "The mask" in replay(zones=zones)["<b>"]["why_not"]


def test_what_shapes_the_field_needs_the_images(replay):
    lines = replay(ignore=[{"box_px": [0, 0, 150, 150]}])
    assert changes(lines) == {"../x": "PASS", "<b>": None, "007": None}
    assert "change of ignore" in lines["007"]["why_not"]
    assert "change of cell_px" in replay(cell_px=60)["007"]["why_not"]


def test_one_broken_limit_settles_a_part_whose_other_section_cannot_be_judged(replay):
    assert replay(cell_px=60, roughness={"limits": {"max_ra_um": 1.5}})["007"]["verdict"] == "FAIL"


def test_a_camera_fault_or_expired_reference_never_becomes_a_pass(replay):
    line = replay(judge=False)["\x1b[2Jµ"]
    assert (line["verdict"], line["reasons"][0]["code"]) == ("INVALID", "camera_fault")
    assert "camera_fault" in replay(roughness={"judge": False})["\x1b[2Jµ"]["why_not"]
    assert "PASS" not in {line["verdict"] for line in replay(reference_expires_hours=1e-9).values()}


def test_a_limit_within_rounding_of_a_stored_figure_is_not_guessed(cli, station, replay):
    result = json.loads(cli("history", station, "--id", 2, "--json"))
    cells = zip(*(result["displacement"][name] for name in ("dx", "dy", "sigma")), strict=True)
    edge_px = max((dx * dx + dy * dy) ** 0.5 + PASS_SIGMAS * sigma for dx, dy, sigma in cells)
    assert "rounding" in replay(limits={"max_px": edge_px})["<b>"]["why_not"]
    limits = {"max_ra_um": result["roughness"]["interval_um"][1]}
    assert "rounding" in replay(roughness={"limits": limits})["<b>"]["why_not"]


def test_another_model_needs_the_microscope_s_images(replay):
    lines = replay("--model", SHIPPED / "roughness", roughness={"limits": {"max_class": 2}})
    assert "roughness model" in lines["<b>"]["why_not"]
    assert lines["first"]["basis"] == "images"


def test_an_overlap_model_is_checked_before_any_part(cli, station, replay, tmp_path):
    model = shutil.copytree(SHIPPED / "overlap", tmp_path / "overlap")
    assert not changes(replay("--model", model))
    (model / "model.tflite").write_bytes(b"cut short")
    assert "checksum" in cli("replay", station, "--model", model, status=2)


def test_a_damaged_image_falls_back_to_the_stored_field(station, replay, without_images, tmp_path):
    shutil.copytree(station.parent / "data/images", tmp_path / "data/images")
    (tmp_path / "data/images/0/3-speckle.tif").write_bytes(b"II*")
    line = replay(config=without_images)["=1+2"]
    assert (line["verdict"], line["basis"]) == ("FAIL", "stored figures")


def test_the_report_lists_changes_with_their_reasons(cli, station, tmp_path):
    recipe = RECIPE | {"displacement": {"limits": {"max_px": 1}}}
    (tmp_path / "tight.yaml").write_text(yaml.safe_dump(recipe))
    text = cli("replay", station, "--recipe", tmp_path / "tight.yaml")
    assert "<b>" in text and "over the limit of 1 px" in text and "first" not in text
    assert "2  PASS -> FAIL" in text
    assert "no recipe named" in cli("replay", station, "--recipe-name", "lid", status=2)
    assert "bundle" in cli("replay", station, "--model", tmp_path, status=2)
