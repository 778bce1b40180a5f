"""From a wheel, outside the checkout: collect, measure, train, compare, use the new model and go back."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import station
from support.microscope import COLLECTING, inspect_all, microscope_station
from support.roughness import copy_bundle, write_csv

from speckleqc.synth.rough import rough_surface

pytestmark = pytest.mark.skipif(not find_spec("tensorflow"), reason="needs the train extra")

CHECKOUT = Path(__file__).parents[2]
SHORT_TRAINING = """import sys
from speckleqc.cli import main
from speckleqc.training.roughness import bands, network
network.STEPS, bands.LESSONS = 40, 500
sys.exit(main())"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The tests' commands now run the wheel. Under -S, Python does not see the editable install."""
    source, target = tmp_path / "source", tmp_path / "installed"
    for folder in ("daemon", "models", "config"):
        shutil.copytree(CHECKOUT / folder, source / folder, ignore=shutil.ignore_patterns("__py*", "*-info"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, source)
    pip, offline = [sys.executable, "-m", "pip", "--quiet"], ["--no-deps", "--no-index"]
    subprocess.run([*pip, "wheel", *offline, "--no-build-isolation", "-w", tmp_path, source], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run([*pip, "install", *offline, "--no-compile", "--target", target, wheel], check=True)
    shutil.rmtree(source)
    libraries = [each for each in sys.path if each.endswith("-packages")]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(target), *libraries]))
    monkeypatch.setattr(station, "SPECKLEQC", [sys.executable, "-S", "-m", "speckleqc"])
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    done = station.speckleqc(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def site_surface(seed, ra_um):
    """A material that is twice as rough as the old model takes it for."""
    return rough_surface(seed, ra_um / 2)[:160, :192]


def test_a_site_teaches_its_station_a_better_model_and_can_go_back(installed, tmp_path, broker, scada):
    truth_um = {f"P{n}": ra_um for n, ra_um in enumerate(np.geomspace(1, 24, 40).round(2).tolist())}
    images = [site_surface(*each) for each in enumerate([*truth_um.values(), 3, 3, 3])]
    config = microscope_station(tmp_path / "line", broker, images, COLLECTING)
    old = copy_bundle(config.with_name("old"), name="old", height_px=160, width_px=192, spoilage=None)

    with station.Daemon(config) as daemon:

        def judged_by(model):
            roughness = {"model": model, "limits": {"max_ra_um": 6.3}}
            config.with_name("carton.yaml").write_text(
                yaml.safe_dump({"name": "carton", "roughness": roughness})
            )
            daemon.reload()
            scada.status(lambda status: status["versions"].get("roughness", "").startswith(f"{model}@"))
            return scada.inspect()

        scada.status(lambda status: status["ready"])
        results = inspect_all(scada, config.with_name("data"), truth_um)
        assert {(each["verdict"], each["reasons"][0]["code"]) for each in results} == {
            ("INVALID", "collecting")
        }
        run("stylus", "import", config, write_csv(Path("stylus.csv"), truth_um.items(), ("part", "Ra")))
        assert "10 images of 10 specimens" in run("stylus", "export", config, "--out", "set")
        training = ["--labels", "set/train.csv", "--out", "line/new", "--folds", "2", "--trials", "0"]
        subprocess.run(
            [sys.executable, "-S", "-c", SHORT_TRAINING, "train", "roughness", *training], check=True
        )
        assert " is BETTER than old@" in run("compare", old, "line/new", "--labels", "set/held-back.csv")

        before, new, after = judged_by("old"), judged_by("new"), judged_by("old")
    assert (new["verdict"], new["roughness"]["ra_um"]) == ("PASS", pytest.approx(3, rel=0.2))
    assert new["models"]["roughness"].startswith("new@")
    assert after["models"] == before["models"]
