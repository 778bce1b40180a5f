"""`speckleqc backup`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.settings.station import load_station
from speckleqc.store.recovery.backups import back_up


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a new or empty folder")


def run(arguments: Namespace) -> int:
    count = back_up(load_station(arguments.config).data_dir, arguments.folder)
    print(f"Results backed up in {arguments.folder}: {count:,}.")
    print("Keep the station file, recipes, masks and retrained models with it.")
    return 0
