"""`speckleqc run`."""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")


def run(arguments: Namespace) -> int:
    gc.disable()  # these imports make no garbage, and looking for it takes a quarter of their time
    from speckleqc.service.daemon import serve

    gc.freeze()
    gc.enable()
    serve(arguments.config)
    return 0
