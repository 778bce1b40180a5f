"""Saving a recipe where its file can be written, and where it cannot, as in the systemd sandbox."""

import itertools
import os
import shutil
import subprocess
import sys

import pytest
from support.station import part, write_station

from speckleqc.errors import InputError, StoreError
from speckleqc.health import Health
from speckleqc.service.setup import load_setup
from speckleqc.store.database import Database

NEW = "name: carton\ndisplacement: {limits: {max_px: 1}}\n"
# Dies with no cleaning up, at the nth time that it puts something safely on the disk.
CRASH = """
import os, pathlib, sys
from speckleqc.store.edits.recipe_versions import RecipeVersions
folder, text, left, writable = pathlib.Path(sys.argv[1]), sys.argv[2], [*range(int(sys.argv[3]))], sys.argv[4]
os.fsync = lambda handle: left.pop() if left else os._exit(9)
os.access = lambda *_: writable == "True"
RecipeVersions(folder / "data", folder / "station.yaml", folder / "carton.yaml").save(text, "eve")
"""


@pytest.fixture
def config(tmp_path):
    return write_station(tmp_path, frames=[part().before])


@pytest.fixture
def sandboxed(config, monkeypatch):
    """Root may write anywhere, so the answer of a read-only mount is put in."""
    monkeypatch.setattr(os, "access", lambda *_: False)
    load_setup(config).versions(1).save(NEW, "eve")
    return config


def limit_px(config):
    return load_setup(config).recipes[1].displacement.limits.max_px


def test_pasted_text_loads_again_and_no_other_file_is_touched(config, tmp_path):
    (tmp_path / "partial").write_text("notes")
    load_setup(config).versions(1).save("\ufeff" + NEW, "eve")
    assert (limit_px(config), (tmp_path / "partial").read_text()) == (1, "notes")


def test_the_file_is_written_and_its_old_text_kept(config):
    path, versions = config.with_name("carton.yaml"), load_setup(config).versions(1)
    path.chmod(0o640)
    old = path.read_text()
    assert versions.save(NEW, "eve") == 2
    assert path.read_text().endswith(NEW)
    assert path.stat().st_mode & 0o777 == 0o640
    assert [each.text for each in versions.versions()] == [NEW, old]


def test_a_version_stands_in_for_a_read_only_file(sandboxed, cli):
    assert "max_px: 2" in sandboxed.with_name("carton.yaml").read_text()
    assert limit_px(sandboxed) == 1
    assert "0002.yaml stands in" in cli("check", sandboxed)


def test_an_edit_of_the_outdated_file_cannot_undo_the_page(sandboxed):
    path, saved = sandboxed.with_name("carton.yaml"), load_setup(sandboxed).versions(1).in_force()
    path.write_text(path.read_text().replace("2.0", "3"))
    with pytest.raises(InputError, match=r"Copy .*0002\.yaml over it"):
        load_setup(sandboxed)
    path.write_text(saved.read_text().replace("max_px: 1", "max_px: 3"))
    assert limit_px(sandboxed) == 3


def test_a_full_disk_leaves_the_old_recipe(config, monkeypatch):
    def full(_handle):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match="The old one still runs"):
        load_setup(config).versions(1).save(NEW, "eve")
    assert limit_px(config) == 2


@pytest.mark.parametrize("writable", [True, False])
def test_a_crash_at_any_step_leaves_a_whole_recipe(tmp_path, writable):
    found = []
    for step in itertools.count():
        config = write_station(tmp_path / str(step), cameras={"speckle": {"type": "simulated"}})
        arguments = map(str, (config.parent, NEW, step, writable))
        status = subprocess.run([sys.executable, "-c", CRASH, *arguments]).returncode
        found.append(limit_px(config))
        if status != 9:
            break
    assert (status, found[0], found[-1]) == (0, 2, 1)
    assert found == sorted(found, reverse=True)


def test_a_backup_holds_the_versions_and_a_restore_keeps_later_ones(sandboxed, cli, tmp_path):
    data_dir = tmp_path / "data"
    Database(data_dir, Health()).close()
    cli("backup", sandboxed, tmp_path / "copy")
    load_setup(sandboxed).versions(1).save(NEW.replace("1}", "0.5}"), "eve")
    cli("restore", sandboxed, tmp_path / "copy")
    assert limit_px(sandboxed) == 0.5
    shutil.rmtree(data_dir)
    cli("restore", sandboxed, tmp_path / "copy")
    assert limit_px(sandboxed) == 1
