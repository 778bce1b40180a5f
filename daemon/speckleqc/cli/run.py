"""`speckleqc run`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")


def run(arguments: Namespace) -> int:
    from speckleqc.service.daemon import serve

    serve(arguments.config)
    return 0
