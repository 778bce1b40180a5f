"""Measure accuracy and speed, and print the tables of docs/ as Markdown. Run it on an idle machine."""

import argparse
import importlib

# Modules of benchmarks/. Each has `report(seed: int) -> Iterator[str]`, which yields blocks of Markdown.
SECTIONS = (
    "displacement",
    "paper",
    "overlap",
    "roughness",
    "verdicts",
    "detection",
    "figures",
    "history",
    "page",
    "live_view",
    "mqtt",
    "interfaces",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the scenes (default: %(default)s)")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    if options.seed < 0:
        parser.error("give a seed from 0 up")
    for section in options.sections or SECTIONS:
        for block in importlib.import_module(f"benchmarks.{section}").report(options.seed):
            print(block, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
