"""`speckleqc capture`."""

import itertools
import logging
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.images import Image, size_text, write_image
from speckleqc.service.doctor.examine import opened_camera
from speckleqc.service.frame_socket import station_frames
from speckleqc.settings.station import Station, load_station
from speckleqc.store.edits.camera_changes import with_camera_changes
from speckleqc.store.folder import in_use, owning


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
    parser.add_argument("--count", type=int, default=1, metavar="N", help="how many frames (default: 1)")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for them")
    parser.add_argument(
        "--camera", choices=("speckle", "microscope"), help="by default the speckle camera, if there is one"
    )
    parser.add_argument("--format", type=str.lower, choices=("png", "tiff"), default="png")
    parser.add_argument(
        "--parts", action="store_true", help="take only the frames of parts that the running station inspects"
    )


def run(arguments: Namespace) -> int:
    if arguments.count < 1:
        raise InputError(f"--count is {arguments.count}. Give 1 or more.")
    station = with_camera_changes(load_station(arguments.config))
    role = arguments.camera or ("speckle" if station.cameras.speckle else "microscope")
    if not getattr(station.cameras, role):
        raise InputError(f"{arguments.config} has no {role} camera. Leave out --camera.")
    logging.getLogger("speckleqc.health").setLevel(logging.ERROR)  # an alarm comes back as the error
    with ExitStack() as held:
        frames = _frames(station, role, held, only_parts=arguments.parts)
        arguments.out.mkdir(parents=True, exist_ok=True)
        first = _last_number(arguments.out, role) + 1
        for number, image in zip(range(first, first + arguments.count), frames, strict=False):
            path = arguments.out / f"{role}-{number:04}.{arguments.format}"
            write_image(path, image)
            print(f"{path}  {size_text(image)}, {8 * image.itemsize} bits", flush=True)
    return 0


def _frames(station: Station, role: str, held: ExitStack, *, only_parts: bool) -> Iterator[Image]:
    """A replayed or simulated camera can be opened twice, so the station's own keeps its place."""
    settings, data_dir = getattr(station.cameras, role), station.data_dir
    live = settings.source == "live"
    if (live or only_parts) and in_use(data_dir):
        return station_frames(data_dir, role, only_parts=only_parts)
    if only_parts:
        raise InputError("--parts needs a running station. Start it, or leave out --parts.")
    if live and data_dir.is_dir():
        held.enter_context(owning(data_dir))  # so that no daemon starts on the camera meanwhile
    camera = held.enter_context(opened_camera(role, settings, data_dir))
    return (camera.grab() for _ in itertools.count())


def _last_number(folder: Path, role: str) -> int:
    """Numbering goes on from here, so that no earlier frame is overwritten."""
    names = (re.fullmatch(rf"{role}-([0-9]+)", path.stem, re.IGNORECASE) for path in folder.iterdir())
    return max((int(name[1]) for name in names if name), default=0)
