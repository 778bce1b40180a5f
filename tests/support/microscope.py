"""A station whose microscope replays simulated surfaces."""

from support.broker import wait_until
from support.station import write_images, write_station

from speckleqc.roughness.grade import SIMULATED_BUNDLE
from speckleqc.store.evidence import frame_path

COLLECTING = {"collect": True}
JUDGING = {"model": str(SIMULATED_BUNDLE), "limits": {"max_ra_um": 6.3}}


def microscope_station(folder, broker, images, roughness, **station):
    write_images(folder / "surfaces", images)
    station.setdefault("cameras", {"microscope": {"type": "replay", "path": "surfaces"}})
    station.setdefault("recipe", {"name": "carton", "roughness": roughness})
    return write_station(folder, broker.port, storage={"pass_images_every": 1}, **station)


def inspect_all(scada, data_dir, part_ids):
    """Returns the results once their images are written, which the station does after it publishes."""
    results = [scada.inspect(part_id=part_id) for part_id in part_ids]
    path = frame_path(data_dir, results[-1]["id"], "microscope")
    first = frame_path(data_dir, results[0]["id"], "microscope")
    wait_until(lambda: path.exists() and path.stat().st_size == first.stat().st_size > 0)
    return results
