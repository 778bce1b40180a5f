"""`speckleqc capture`, on a stopped station and beside a running one."""

import subprocess

import numpy as np
import pytest
from support.broker import Broker
from support.fake_cameras import FakeFlir, environment
from support.live_cameras import scene, shows
from support.station import SPECKLEQC, Daemon, part, write_station

from speckleqc.cli import main
from speckleqc.images import image_files, read_image

FLIR = {"speckle": {"type": "spinnaker"}}


def capture(config, out, *options):
    return main(["capture", str(config), "--out", str(out), *map(str, options)])


def frames(folder):
    return [read_image(path) for path in image_files(folder)]


def test_frames_keep_their_bits_and_none_is_overwritten(tmp_path):
    deep = [np.random.default_rng(seed).integers(0, 65536, (40, 50), np.uint16) for seed in (1, 2)]
    config = write_station(tmp_path, frames=deep, recipe={"name": "no limit yet"})
    assert capture(config, tmp_path / "out", "--count", 2) == 0
    assert capture(config, tmp_path / "out", "--format", "TIFF") == 0
    assert image_files(tmp_path / "out")[-1].name == "speckle-0003.tiff"
    assert np.array_equal(frames(tmp_path / "out"), [*deep, deep[0]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--count", 0], "1 or more"), (["--camera", "microscope"], "no microscope"), (["--parts"], "running")],
)
def test_a_wrong_option_is_explained(tmp_path, capsys, options, cause):
    assert capture(write_station(tmp_path, frames=[scene(0)]), tmp_path / "out", *options) == 2
    assert cause in capsys.readouterr().err


def test_a_stopped_station_s_microscope(tmp_path, microscope):
    config = write_station(tmp_path, cameras={"microscope": {"type": "uvc", "path": str(microscope.path)}})
    assert capture(config, tmp_path / "out") == 0
    assert shows(frames(tmp_path / "out")[0], 0)


def test_doctor_works_before_the_recipe_has_a_limit(tmp_path, capsys):
    config = write_station(tmp_path, frames=[part().before], recipe={"name": "new"})
    main(["doctor", str(config), "--out", str(tmp_path / "out")])
    printed = capsys.readouterr().out
    assert "WARN  recipe" in printed
    assert "Speckles are" in printed


def test_a_running_station_shares_its_frames_and_goes_on(tmp_path):
    good, flir = part(), FakeFlir(tmp_path / "flir", part().before)
    with Broker(tmp_path / "broker") as broker:
        folder = tmp_path / ("a long path " * 10)
        config = write_station(folder, broker.port, cameras=FLIR, trigger={"type": "mqtt", "max_wait_s": 30})
        with Daemon(config, environment(flir)):
            scada = broker.listen()
            scada.status(lambda status: status["ready"])
            assert capture(config, tmp_path / "idle", "--count", 2) == 0
            scada.command("reference")
            flir.show(good.after)
            command = [*SPECKLEQC, "capture", config, "--count", "2", "--out", tmp_path / "parts", "--parts"]
            with subprocess.Popen(command) as capturing:
                while capturing.poll() is None:
                    assert scada.inspect()["verdict"] == "PASS"
    assert np.array_equal([each[1:] for each in frames(tmp_path / "idle")], [good.before[1:]] * 2)
    assert np.array_equal([each[1:] for each in frames(tmp_path / "parts")], [good.after[1:]] * 2)
    assert flir.state["violations"] == []
