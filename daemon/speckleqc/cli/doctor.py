"""`speckleqc doctor`."""

import logging
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from speckleqc.cli.wording import printable
from speckleqc.service.setup import load_setup


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("speckleqc-doctor"),
        metavar="FOLDER",
        help="where the test frames go (default: %(default)s)",
    )


def run(arguments: Namespace) -> int:
    setup = load_setup(arguments.config, allow_unfinished=True)
    from speckleqc.service.doctor.examine import examine

    logging.getLogger("speckleqc.health").setLevel(logging.ERROR)  # the findings tell of each alarm
    levels: Counter[str] = Counter()
    for finding in examine(setup, arguments.out):
        print(printable(f"{finding.level:5} {finding.subject:20} {finding.text}".rstrip()), flush=True)
        levels[finding.level] += 1
    print(f"Faults: {levels['FAIL']}. Warnings: {levels['WARN']}.")
    return 1 if levels["FAIL"] else 0
