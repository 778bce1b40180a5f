"""`speckleqc check`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.wording import printable
from speckleqc.service.setup import load_setup
from speckleqc.settings.station import load_station
from speckleqc.store.edits.camera_changes import changes_path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")


def run(arguments: Namespace) -> int:
    setup = load_setup(arguments.config)
    station = setup.station
    cameras = ", ".join(f"{role} ({camera.type})" for role, camera in station.cameras if camera)
    print(f"Station {station.station} is valid. Cameras: {cameras}. Trigger: {station.trigger.type}.")
    for number, recipe in setup.recipes.items():
        print(f"Recipe {number}: {printable(recipe.name)} ({recipe.digest})")
        if (path := setup.versions(number).in_force()) != setup.recipe_paths[number]:
            print(f"  It was saved on the page, so {path} stands in for its file.")
        if number in setup.unfinished:
            print("  It has no limit yet, so it judges no part. Finish it on the set-up page.")
        if warning := setup.model_warning(number):
            print(f"  {warning}")
    if station != load_station(arguments.config):
        print(f"Camera settings that were saved on the page are in {changes_path(station)}.")
    return 0
