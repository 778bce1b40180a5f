"""`speckleqc report`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.search import add_search_arguments, query_of
from speckleqc.review.output import writing
from speckleqc.settings.station import load_station
from speckleqc.store.history import History


def add_arguments(parser: ArgumentParser) -> None:
    add_search_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="the HTML file to write (report.html); - is standard output",
    )


def run(arguments: Namespace) -> int:
    from speckleqc.report.document import report_html

    query, station = query_of(arguments), load_station(arguments.config)
    with writing(arguments.out, ".html", station.data_dir) as file:
        file.write(report_html(History(station.data_dir), query, station.station).encode())
    print(f"The report is written to {arguments.out}.", file=sys.stderr)
    return 0
