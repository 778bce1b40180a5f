import pytest
from support.broker import Broker
from support.station import Daemon, write_station
from support.stored_station import PARTS, RECIPE, frames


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
