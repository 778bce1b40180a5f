"""`speckleqc restore`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.records.event import command_line
from speckleqc.settings.station import load_station
from speckleqc.store.recovery.backups import restore


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="a folder that 'backup' made")


def run(arguments: Namespace) -> int:
    restored = restore(arguments.folder, load_station(arguments.config).data_dir, command_line())
    print(f"Results in the history: {restored.results:,}. References newer than the backup's were kept.")
    for recipe in restored.without_zero:
        print(f"Take a new reference for recipe {recipe!r}. The one that replaced the backup's is lost.")
    print(f"The earlier files are in {restored.replaced}. Delete them when the station runs well.")
    return 0
