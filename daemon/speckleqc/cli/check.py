"""`speckleqc check`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.service.setup import load_setup


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")


def run(arguments: Namespace) -> int:
    setup = load_setup(arguments.config)
    station = setup.station
    cameras = ", ".join(f"{role} ({camera.type})" for role, camera in station.cameras if camera)
    print(f"Station {station.station} is valid. Cameras: {cameras}. Trigger: {station.trigger.type}.")
    for number, recipe in setup.recipes.items():
        print(f"Recipe {number}: {recipe.name} ({recipe.digest})")
    return 0
