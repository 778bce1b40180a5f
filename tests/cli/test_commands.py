import json
import os
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from support.station import part, speckleqc, write_images, write_station

from speckleqc import defaults
from speckleqc.cli import main
from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.synth.line import Defect
from speckleqc.synth.motions import Shift
from speckleqc.synth.rough import rough_surface
from speckleqc.synth.scenes import make_scene

GOOD, SLIPPED = part(), part(Defect.SLIP)


@pytest.fixture
def call(capsys):
    def call(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return call


def verdicts(output):
    return [json.loads(line)["verdict"] for line in output.splitlines()]


def test_measure_prints_one_result_for_each_image(tmp_path, call):
    write_station(tmp_path)
    paths = write_images(tmp_path, [GOOD.before, GOOD.after, SLIPPED.after, np.zeros_like(GOOD.after)])
    status, output, _ = call("measure", *paths, "--recipe", tmp_path / "carton.yaml", "--json")
    assert (status, verdicts(output)) == (1, ["PASS", "FAIL", "INVALID"])
    status, output, _ = call("measure", *paths[:2], "--cell", 75, "--plot", tmp_path / "field.png")
    assert (status, output.split()[:2]) == (0, ["-", "2.png"])
    assert cv2.imread(str(tmp_path / "field.png")).std() > 0


def test_json_is_utf_8_with_composed_accents_in_any_locale(tmp_path):
    (image,) = write_images(tmp_path, [GOOD.before])
    (tmp_path / "r.yaml").write_text("name: Zoe\u0308\ndisplacement: {cell_px: 50}", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = speckleqc("measure", image, image, "--recipe", tmp_path / "r.yaml", "--json", env=environment)
    assert json.loads(done.stdout)["recipe"]["name"] == "Zo\u00eb"


@pytest.mark.parametrize("command", ["measure {0} {0}", "roughness {0}"])
def test_an_unjudged_section_cannot_pass_a_black_image(tmp_path, call, command):
    (black,) = write_images(tmp_path, [np.zeros((480, 640), np.uint8)])
    (tmp_path / "r.yaml").write_text("name: r\ndisplacement: {judge: false}\nroughness: {judge: false}")
    status, output, _ = call(*command.format(black).split(), "--recipe", tmp_path / "r.yaml", "--json")
    assert (status, verdicts(output)) == (1, ["INVALID"])


def test_the_papers_whole_pixels_are_shown_but_never_judged(tmp_path, call):
    write_station(tmp_path)
    scene = make_scene(1, (300, 300), Shift(2.3, 0))
    paths = write_images(tmp_path, [scene.reference, scene.image])
    _, output, _ = call(
        "measure", *paths, "--recipe", tmp_path / "carton.yaml", "--method", "paper", "--json"
    )
    assert np.median(json.loads(output)["displacement"]["dx"]) == 2
    assert verdicts(output) == ["FAIL"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("measure 1.png gone.png", "gone.png: No such file"),
        ("measure 1.png 2.png", "2.png is 300 x 299 px, but the reference"),
        ("measure 1.png carton.yaml", "not an image"),
        ("measure 1.png 1.png --cell 4", "cell size is 4"),
        ("measure 1.png 1.png --plot 1.png", "would overwrite"),
        ("measure 1.png x-1.png 1.png --plot x.png", "would overwrite"),
        (f"check {'long' * 99}.yaml", "too long"),
        ("measure 1.png 1.png --recipe station.yaml", "not a known key"),
        ("roughness 1.png --recipe carton.yaml", "roughness is missing"),
        ("roughness 1.png --model .", "manifest.json"),
        ("check carton.yaml", "not a known key"),
        ("run gone.yaml", "gone.yaml: No such file"),
        ("demo --parts 0", "Give 1 or more"),
    ],
)
def test_unusable_input_gets_one_message_and_status_2(tmp_path, monkeypatch, call, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_station(tmp_path)
    write_images(tmp_path, [GOOD.before, GOOD.after[1:]])
    status, output, error = call(*arguments.split())
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert cause in error


def test_roughness_judges_by_the_recipe_and_gives_null_for_what_it_cannot(tmp_path, call):
    paths = write_images(tmp_path, [rough_surface(1, 2.5), rough_surface(2, 13), GOOD.before])
    (tmp_path / "r.yaml").write_text("name: r\nroughness: {limits: {max_ra_um: 6.3}}")
    status, output, _ = call(
        "roughness", *paths, "--recipe", tmp_path / "r.yaml", "--model", SIMULATED_BUNDLE, "--json"
    )
    assert (status, verdicts(output)) == (1, ["PASS", "FAIL", "INVALID"])
    assert [json.loads(line)["roughness"]["class"] for line in output.splitlines()] == [2, 3, None]
    assert call("roughness", *paths[:2], "--model", SIMULATED_BUNDLE)[0] == 0


def test_the_example_station_is_valid_and_checking_it_writes_nothing(call):
    folder = Path(defaults.__file__).parent
    before = set(folder.iterdir())
    assert call("check", folder / "station.yaml")[0] == 0
    assert set(folder.iterdir()) == before


def test_the_demo_shows_good_and_defective_parts_and_leaves_a_picture(tmp_path):
    pytest.importorskip("amqtt")
    done = speckleqc("demo", "--parts", 10, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    shown = re.findall(r"^(PASS|FAIL|INVALID) ", done.stdout, re.MULTILINE)
    assert (len(shown), set(shown)) == (10, {"PASS", "FAIL", "INVALID"})
    assert [path.name for path in tmp_path.iterdir()] == ["speckleqc-demo.png"]
