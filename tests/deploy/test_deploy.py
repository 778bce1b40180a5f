"""What can be checked without installing. `make systemd-trial` tries the rest under real systemd."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speckleqc.service.setup import load_setup

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT = DEPLOY / "speckleqc.service"

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@needs_systemd
def test_the_unit_is_clean():
    done = run("systemd-analyze", "verify", "--recursive-errors=no", UNIT)
    assert done.returncode == 0
    assert UNIT.name not in done.stdout


@needs_systemd
def test_the_unit_has_an_exposure_of_at_most_3():
    done = run("systemd-analyze", "security", "--offline=true", "--threshold=30", UNIT)
    assert done.returncode == 0, done.stdout


def test_the_installed_station_is_valid_and_names_real_cameras():
    station = load_setup(DEPLOY / "station.yaml").station
    assert [camera.type for _, camera in station.cameras] == ["spinnaker", "uvc"]
    assert f"StateDirectory={station.data_dir.relative_to('/var/lib')}\n" in UNIT.read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--force"], "Unknown option --force"),
        (["--pyspin"], "--pyspin needs a value"),
        (["--pyspin", "pyspin-1.1.1-py3-none-any.whl"], "is not a spinnaker_python wheel"),
        (["--pyspin", "spinnaker_python-4.4.0-cp38-cp38-linux_x86_64.whl"], "is for Python 3.8, but"),
        ([], "holds no speckleqc wheel"),
    ],
)
def test_the_installer_refuses_before_it_changes_anything(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    for wheel in options[1:]:
        Path(wheel).touch()
    # With an empty folder of wheels, not even a broken check could install anything here.
    done = run(DEPLOY / "install.sh", "--python", sys.executable, "--wheels", tmp_path, *options)
    assert done.returncode == 2
    assert words in done.stdout
