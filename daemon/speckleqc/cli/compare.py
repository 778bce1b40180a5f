"""`speckleqc compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.train import at_least, train_extra
from speckleqc.cli.wording import printable


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("current", metavar="CURRENT", help="the roughness bundle in use, or 'shipped'")
    add("new", nargs="+", metavar="NEW", help="a bundle that may replace it")
    add("--labels", type=Path, required=True, metavar="FILE", help="of specimens that no bundle learned from")
    add(
        "--limit",
        type=at_least(0.001, float),
        action="append",
        metavar="UM",
        help="an upper limit on Ra to count verdicts at; may be repeated (default: the class boundaries)",
    )


def run(arguments: Namespace) -> int:
    with train_extra():
        from speckleqc.training.roughness.comparison import compare

    folders = [None if name == "shipped" else Path(name) for name in (arguments.current, *arguments.new)]
    lines, better = compare(folders, arguments.labels, arguments.limit)
    print("\n".join(map(printable, lines)))
    return 0 if better else 1
