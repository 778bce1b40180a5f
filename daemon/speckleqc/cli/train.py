"""`speckleqc train`."""

import argparse
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from speckleqc.errors import InputError


def at_least(lowest: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = kind(text)
        if not (math.isfinite(value) and lowest <= value < 2**31):
            raise argparse.ArgumentTypeError(f"give a number from {lowest:g} up, not {text}")
        return value

    return number


def shared_arguments(parser: argparse.ArgumentParser, *, trials: int, minutes: float) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="BUNDLE", help="the folder to write")
    add("--name", help="what results call the model (default: the folder's name)")
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    add("--trials", type=at_least(0), default=trials, help="of each random search (default: %(default)s)")
    add(
        "--minutes",
        type=at_least(0, float),
        default=minutes,
        help="time budget: searches are cut short to meet it (default: %(default)s)",
    )
    add("--storage", metavar="URL", help="a database through which several machines share the search")


def overlap_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--images", type=Path, metavar="FOLDER", help="a site's speckle images, to shift regions of")
    add("--scenes", type=at_least(20), default=1500, help="to learn from and test on (default: %(default)s)")
    add(
        "--network",
        choices=("context", "paper"),
        default="context",
        help="with a coarse search around each cell (the default), or the paper's pair of cells",
    )
    shared_arguments(parser, trials=0, minutes=9)


def roughness_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="CSV or XLSX with columns file, specimen, and ra_um or class",
    )
    source.add_argument("--simulate", type=at_least(10), metavar="N", help="train on N simulated surfaces")
    shared_arguments(parser, trials=3, minutes=9)
    add = parser.add_argument
    add(
        "--boundaries",
        type=at_least(0.001, float),
        nargs="+",
        metavar="UM",
        help="the highest Ra of each class but the last (default: 1.6 6.3)",
    )
    add("--folds", type=at_least(2), default=5, help="of the cross-validation (default: %(default)s)")
    add("--repeats", type=at_least(1), default=1, help="of the cross-validation (default: %(default)s)")
    add(
        "--paper-recipe", action="store_true", help="also score the paper's own network on those folds (slow)"
    )
    add("--magnification", default="not stated", metavar="TEXT", help="for the manifest and the card")
    add("--lighting", default="not stated", metavar="TEXT", help="for the manifest and the card")
    add(
        "--credit",
        default="Source and licence not stated.",
        metavar="TEXT",
        help="the data's source and licence",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    overlap_arguments(kinds.add_parser("overlap", help="the CNN that picks a cell's overlap"))
    roughness_arguments(kinds.add_parser("roughness", help="the CNN + BiLSTM that grades a surface"))


def run(arguments: argparse.Namespace) -> int:
    options = argparse.Namespace(**{key: value for key, value in vars(arguments).items() if key != "run"})
    options.name = options.name or options.out.resolve().name
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with train_extra():
            from speckleqc.training.write import CARD_FILE, check_destination

            check_destination(options.out, options.kind)
            task = importlib.import_module(f"speckleqc.training.{options.kind}.task").task(options)

            from speckleqc.training.run import train

            report = train(task, options)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes.", file=sys.stderr)
        raise
    for name, value in report.manifest.scores.items():
        print(f"{name}: {value:.3g}")
    print(f"Wrote {options.out}. Read {options.out / CARD_FILE} before you use it.")
    return 0


@contextmanager
def train_extra() -> Iterator[None]:
    """Name the cure if a package of that extra is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This command needs {error.name}. Install speckleqc with its train extra: pip install "
            "'.[train]' in the checkout, or the wheel's path followed by [train]."
        ) from None
