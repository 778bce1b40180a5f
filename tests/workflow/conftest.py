import pytest
from support.broker import Broker
from support.station import Daemon, write_station
from support.stored_station import PARTS, RECIPE, frames

from speckleqc.cli import main


@pytest.fixture(scope="package")
def station(tmp_path_factory):
    """The file of a station that has inspected PARTS, and whose daemon still runs."""
    folder = tmp_path_factory.mktemp("station")
    with Broker(folder / "broker") as broker:
        cameras = {"speckle": {"type": "replay", "path": "frames"}, "microscope": {"type": "simulated"}}
        config = write_station(folder, broker.port, frames=frames(), recipe=RECIPE, cameras=cameras)
        (folder / "frames" / f"{len(PARTS)}.png").write_bytes(b"")  # the camera's fault
        with Daemon(config):
            line = broker.listen()
            line.status()
            assert line.command("reference")["ok"]
            assert {part_id: line.inspect(part_id=part_id)["verdict"] for part_id in PARTS} == PARTS
            yield config


@pytest.fixture
def cli(capsys):
    """Run a command in this process. Returns its output, or for another status than 0 its complaint."""

    def run(*arguments, status=0):
        capsys.readouterr()
        try:
            found = main([str(each) for each in arguments])
        except SystemExit as stop:
            found = stop.code
        out, err = capsys.readouterr()
        assert found == status, out + err
        return err if status else out

    return run
