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


# The installer's own order of steps, with every step that would change this PC replaced.
DRY_INSTALL = """
source "$1"
PREFIX=$PWD CACHE=$PWD CONFIG=$DEPLOY venv=$2
need_root() { :; }
add_user() { :; }
add_settings() { :; }
build_release() { release=$venv; }
as_service() { PYTHONPATH=$PWD "$@"; }
switch_release() { echo "The release was switched."; }
main --python "$venv/bin/python" --pyspin ./*.whl
"""


@pytest.mark.parametrize(
    ("pyspin", "installs"),
    [
        ("", True),
        ("raise ImportError('libSpinnaker.so.4: cannot open shared object file')", False),
        ("import os, signal; os.kill(os.getpid(), signal.SIGKILL)", False),
    ],
    ids=["loads", "fails", "crashes"],
)
def test_only_a_release_whose_pyspin_loads_replaces_the_running_one(tmp_path, monkeypatch, pyspin, installs):
    monkeypatch.chdir(tmp_path)
    Path("PySpin.py").write_text(pyspin)
    tag = f"cp3{sys.version_info.minor}"
    Path(f"spinnaker_python-4.4.0-{tag}-{tag}-linux_x86_64.whl").touch()
    done = run("bash", "-c", DRY_INSTALL, "dry-install", DEPLOY / "install.sh", sys.prefix)
    assert done.returncode == (0 if installs else 2), done.stdout
    assert ("The release was switched." in done.stdout) == installs
    assert ("PySpin fails to load" in done.stdout) != installs
