"""`speckleqc export`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.search import add_search_arguments, counted, query_of, with_progress
from speckleqc.errors import InputError
from speckleqc.review.csv_file import write_csv
from speckleqc.review.output import writing
from speckleqc.settings.station import load_station
from speckleqc.store.history import History, Query


def add_arguments(parser: ArgumentParser) -> None:
    add_search_arguments(parser)
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="a row for each result; - is standard output"
    )
    parser.add_argument(
        "--decimal-comma", action="store_true", help="for spreadsheets that expect 1,5 and semicolons"
    )
    parser.add_argument(
        "--npz",
        type=Path,
        metavar="PATH",
        help="a folder for each field as ID.npz, or FILE.npz for one result",
    )


def run(arguments: Namespace) -> int:
    if not arguments.csv and not arguments.npz:
        raise InputError("Say where to export to: --csv FILE, --npz PATH, or both.")
    query, history = query_of(arguments), History(load_station(arguments.config).data_dir)
    if arguments.npz:
        count = _export_fields(history, query, arguments.npz)
        print(f"Fields written to {arguments.npz}: {count:,}", file=sys.stderr)
    if arguments.csv:
        # The columns are those of the results that there are now, so later ones are left out.
        query = history.pinned(query)
        parts = counted(history.stream_measured(query), history, query)
        with writing(arguments.csv, ".csv", history.data_dir) as file:
            count = write_csv(file, history, query, parts, decimal_comma=arguments.decimal_comma)
        print(f"Results written to {arguments.csv}: {count:,}", file=sys.stderr)
    return 0


def _export_fields(history: History, query: Query, path: Path) -> int:
    """Files are named by result id, never by users' text."""
    from speckleqc.review.npz_file import write_npz

    single, found = path.suffix.lower() == ".npz", sum(history.counts(query).values())
    if single and found != 1:
        raise InputError(f"{path} holds one field, but {found:,} results match. Add --id, or name a folder.")
    if not single:
        try:
            path.mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {path}: {error.strerror}. Name another.") from None
    count = 0
    for entry in with_progress(history, query):
        result = history.result(entry.id) if single else history.sound_result(entry.id)
        if result and result.displacement:
            with writing(path if single else path / f"{entry.id}.npz", ".npz", history.data_dir) as file:
                write_npz(file, result, result.displacement)
            count += 1
        elif single:
            raise InputError(f"Result {entry.id} has no displacement field. Choose another with --id.")
    return count
