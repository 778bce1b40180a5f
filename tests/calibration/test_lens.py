import json

import cv2
import numpy as np
import pytest
import yaml
from support.station import write_images, write_station

from speckleqc.calibration.lens_file import read_lens
from speckleqc.cli import main
from speckleqc.synth.printed_board import lit_chessboard
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

SIDE_PX = 600
CENTRE = 306 + 292j
LENS = "format: 1\nframe_px: [600, 600]\ncentre_px: [306, 292]\nk1: 0.015\nk2: 0\n"


def true_places(k1):
    """What each pixel shows, counted from the centre of the lens."""
    y, x = np.indices((SIDE_PX, SIDE_PX))
    seen = x + 1j * y - CENTRE
    return seen * (1 + k1 * np.abs(seen) ** 2 / (SIDE_PX**2 / 2))


def through_lens(scene, moved, k1):
    """A frame of the middle of `scene`. `moved` gives where the material at each place came from."""
    places = moved(true_places(k1)) + len(scene) / 2 * (1 + 1j)
    return cv2.remap(scene, *np.float32([places.real, places.imag]), cv2.INTER_LANCZOS4)


def board(seed, k1=0.015):
    """Squares of 36 px under the laser."""
    rng = np.random.default_rng(seed)
    places = true_places(k1) * np.exp(1j * rng.uniform(0, 2)) / 36 + complex(*rng.random(2))
    across, down = (np.clip(23 * np.sin(np.pi * each), -1, 1) for each in (places.real, places.imag))
    return Sensor().expose(rng, Surface(rng, places.shape).light() * np.float32(0.56 + 0.44 * across * down))


def boards(folder, count=4, k1=0.015):
    return write_images(folder / "boards", [board(seed, k1) for seed in range(count)])


@pytest.fixture
def judge(tmp_path, capsys):
    """Gives the results for a part that was moved in each of several ways."""
    rng = np.random.default_rng(3)
    light = Surface(rng, (1000, 1000), 4).light()

    def judge(motions, k1=0.015, **settings):
        lights = [through_lens(light, motion, k1).clip(0) for motion in (lambda places: places, *motions)]
        paths = write_images(tmp_path / "part", [Sensor().expose(rng, each) for each in lights])
        section = {"remove_rigid_motion": True, "limits": {"max_px": 0.3}, **settings}
        (tmp_path / "r.yaml").write_text(yaml.safe_dump({"name": "r", "displacement": section}))
        capsys.readouterr()
        main(["measure", *map(str, paths), "--recipe", str(tmp_path / "r.yaml"), "--json"])
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return judge


def figure(result, name):
    return next(each["value"] for each in result["figures"] if each["name"] == name)


def shifted(places):
    return places - 32 - 24j


def test_a_shifted_part_passes_once_the_lens_is_calibrated(tmp_path, monkeypatch, cli, judge):
    monkeypatch.chdir(tmp_path)
    settings = yaml.safe_load(cli("calibrate", *boards(tmp_path), "--square-mm", 1.8, "--lens", "l.yaml"))
    assert settings == {"displacement": {"mm_per_px": pytest.approx(0.05, rel=0.001), "lens": "l.yaml"}}
    assert read_lens(tmp_path / "l.yaml").k1 == pytest.approx(0.015, abs=0.001)
    assert judge([shifted])[0]["verdict"] == "FAIL"
    assert judge([shifted], **settings["displacement"])[0]["verdict"] == "PASS"


def test_a_lens_without_distortion_gets_none(tmp_path, cli):
    cli("calibrate", *boards(tmp_path, 3, k1=0), "--square-mm", 2, "--lens", tmp_path / "l.yaml")
    assert read_lens(tmp_path / "l.yaml").k1 == pytest.approx(0, abs=0.001)


def test_a_turn_behind_a_lens_is_no_strain_and_a_stretch_is_the_true_one(tmp_path, judge):
    (tmp_path / "l.yaml").write_text(LENS)
    gauge = {"name": "span", "from_px": [100, 150], "to_px": [300, 300]}
    motions = [lambda at: (at - 20) * np.exp(-2j), lambda at: at.real / 1.02 + 1j * at.imag]
    turned, stretched = judge(motions, lens="l.yaml", extensometers=[gauge])
    assert turned["verdict"] == "PASS" and figure(turned, "strain") < 0.001
    assert figure(turned, "span.change") == pytest.approx(0, abs=0.05)
    strain = np.array(stretched["displacement"]["strain"]["xx"], float)
    assert np.nanmax(np.abs(strain - 0.0202)) < 0.0004


def test_a_change_of_scale_is_removed_only_on_request_and_hides_no_blister(judge):
    def nearer(at):
        return (at - 5) / 1.01

    def blistered(at):
        return nearer(at) - 0.03 * at * np.exp(-(np.abs(at / 70) ** 2))

    (plain,) = judge([nearer], k1=0)
    assert (plain["verdict"], plain["displacement"]["rigid"]["scale_change"]) == ("FAIL", None)
    sound, bad = judge([nearer, blistered], k1=0, remove_scale_change=True)
    assert (sound["verdict"], bad["verdict"]) == ("PASS", "FAIL")
    assert [figure(each, "scale_change") for each in (sound, bad)] == pytest.approx([0.01, 0.01], abs=1e-4)
    assert figure(sound, "strain") < 0.001


def test_a_small_board_in_the_middle_gives_no_lens(tmp_path, cli):
    image = np.full((1200, 1200), 60, np.uint8)
    image[450:750, 450:750] = lit_chessboard(1, 300, 40)
    (path,) = write_images(tmp_path, [image])
    assert "fills the view" in cli(
        "calibrate", path, "--square-mm", 2, "--lens", tmp_path / "l.yaml", status=2
    )
    assert not (tmp_path / "l.yaml").exists()


def test_calibrate_replaces_a_lens_file_but_no_other(tmp_path, cli):
    paths = boards(tmp_path, 1)
    (path := tmp_path / "l.yaml").write_text("name: carton")
    assert "left alone" in cli("calibrate", *paths, "--square-mm", 2, "--lens", path, status=2)
    path.write_text(LENS)
    cli("calibrate", *paths, "--square-mm", 2, "--lens", path)
    assert path.read_text() != LENS


def test_boards_at_different_distances_give_no_scale(tmp_path, cli):
    paths = write_images(tmp_path, [lit_chessboard(1, 400, side_px) for side_px in (40, 44)])
    assert "squares differ by" in cli("calibrate", *paths, "--square-mm", 2, status=2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("format: 1", "format: 2"), "newer"),
        (("0.015", "-0.4"), "folds"),
        (("306", "3060"), "outside the frame"),
        (("k2: 0\n", ""), "k2"),
    ],
)
def test_check_refuses_a_bad_lens_file(tmp_path, cli, change, cause):
    (tmp_path / "l.yaml").write_text(LENS.replace(*change))
    config = write_station(tmp_path, frames=[lit_chessboard(1, 600, 50)], displacement={"lens": "l.yaml"})
    assert cause in cli("check", config, status=2)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("lens: l.yaml", "600 x 600 px"), ("remove_scale_change: true", "remove_rigid_motion")],
)
def test_measure_refuses_settings_that_do_not_fit(tmp_path, cli, setting, cause):
    (tmp_path / "l.yaml").write_text(LENS)
    (recipe := tmp_path / "r.yaml").write_text(f"name: r\ndisplacement:\n  {setting}")
    (path,) = write_images(tmp_path, [lit_chessboard(1, 300, 50)])
    assert cause in cli("measure", path, path, "--recipe", recipe, status=2)
