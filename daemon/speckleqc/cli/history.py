"""`speckleqc history`."""

from argparse import ArgumentParser, Namespace
from datetime import datetime
from pathlib import Path
from typing import get_args

from speckleqc.cli.events import print_events
from speckleqc.cli.search import add_search_arguments, query_of
from speckleqc.cli.wording import describe, printable
from speckleqc.errors import InputError
from speckleqc.pictures import ALL_KINDS, save_picture, save_series
from speckleqc.records import percent
from speckleqc.records.event import EventKind
from speckleqc.records.result import Result
from speckleqc.records.tags import as_seen, tags_text
from speckleqc.settings.station import load_station
from speckleqc.store.folder import IMAGES
from speckleqc.store.history import Entry, History, Measured, Query

LISTED = 20
LISTED_EVENTS = 100
DRAWN = 10_000
PANELS = 8
MAX_LIMIT = 100_000
ROW = "{:>8}  {:19}  {:7}  {:16}  {:>11}  {:>6}  {:>6}  {}"


def add_arguments(parser: ArgumentParser) -> None:
    add_search_arguments(parser)
    parser.add_argument(
        "--limit",
        type=int,
        metavar="N",
        help=f"the newest N ({LISTED}; events, {LISTED_EVENTS}; in a series, {DRAWN})",
    )
    parser.add_argument("--json", action="store_true", help="print one whole result or event to a line")
    parser.add_argument(
        "--events",
        nargs="*",
        type=str.lower,
        choices=get_args(EventKind),
        metavar="KIND",
        help=f"list events, not results: all, or only these kinds: {', '.join(get_args(EventKind))}",
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the newest result found")
    parser.add_argument(
        "--kind", type=str.lower, choices=ALL_KINDS, default="arrows", help="what --plot draws"
    )
    parser.add_argument("--series", type=Path, metavar="FILE", help="draw the results over time")
    parser.add_argument(
        "--figure", action="append", metavar="NAME", help="a figure for --series to draw; may be repeated"
    )


def run(arguments: Namespace) -> int:
    if arguments.limit is not None and not 1 <= arguments.limit <= MAX_LIMIT:
        raise InputError(f"--limit is {arguments.limit}. Give 1 to {MAX_LIMIT}, or use 'speckleqc export'.")
    query, history = query_of(arguments), History(load_station(arguments.config).data_dir)
    if arguments.events is not None:
        print_events(history, query, arguments, arguments.limit or LISTED_EVENTS)
        return 0
    parts = history.find_measured(query, arguments.limit or LISTED)
    entries = [part.entry for part in parts]
    for path in filter(None, (arguments.plot, arguments.series)):
        if not entries:
            raise InputError("No result matches, so there is nothing to draw. Widen the search.")
        if path.resolve().is_relative_to(history.data_dir.resolve() / IMAGES):
            raise InputError(f"{path} is among the station's kept images. Name another folder.")
    if arguments.plot:
        _plot(history, entries[0], arguments.plot, arguments.kind)
    if arguments.series:
        _series(history, query, arguments)
    if arguments.json:
        for result in filter(None, (history.sound_result(entry.id) for entry in entries)):
            print(result.to_json())
    elif entries:
        _print_entries(history, query, parts)
    else:
        print("No result matches.")
    return 0


def _print_entries(history: History, query: Query, parts: list[Measured]) -> None:
    counts = history.counts(query)
    total = sum(counts.values())
    if total == 1 and (result := history.sound_result(parts[0].entry.id)):
        _print_part(history, parts[0], result)
        return
    print(ROW.format("id", "local time", "verdict", "part", "max", "valid", "Ra µm", "reasons"))
    for measured in parts:
        entry, formats = measured.entry, [(measured.entry.valid_share, ".1%"), (measured.entry.ra_um, ".2f")]
        longest = (each.text for each in measured.figures if each.name == "max" and each.value is not None)
        figures = [
            next(longest, "-"),
            *("-" if value is None else format(value, spec) for value, spec in formats),
        ]
        part = printable(entry.part_id or "-")
        print(
            ROW.format(
                entry.id, _local(entry)[:19], entry.verdict, part, *figures, entry.reason_codes
            ).rstrip()
        )
    share = f"; yield {percent(counts['PASS'] / total)}" if total and not query.verdicts else ""
    print(
        f"{total:,} results: {', '.join(f'{count:,} {verdict}' for verdict, count in counts.items())}{share}."
    )
    if total > len(parts):
        print(f"For older ones, add --id {query.first_id or ''}..{parts[-1].entry.id - 1}")


def _print_part(history: History, part: Measured, result: Result) -> None:
    print(describe(result))
    facts = {
        "Result": f"{result.id}, at {_local(part.entry)} ({result.source})",
        "Recipe": f"{result.recipe.name} ({result.recipe.digest})",
        "Reference": result.reference and f"{result.reference.id}, taken {result.reference.time}",
        "Tags": tags_text(result.tags),
        "Models": ", ".join(result.models.values()),
    }
    images = {f"{role.capitalize()} image": str(path) for role, path in history.images(result).items()}
    if not images.keys() - {"Reference image"}:  # a standing reference may be kept for other parts
        images["Its own images"] = "not kept"
    for name, fact in (facts | images).items():
        if fact:
            print(f"{name:17} {printable(fact)}")
    for figure in part.figures:
        sigma = "" if figure.sigma is None else f" ± {figure.sigma:.2g}"
        print(printable(f"{figure.name:17} {figure.text + sigma:25} {figure.limits_text}").rstrip())


def _series(history: History, query: Query, arguments: Namespace) -> None:
    from speckleqc.trends.gathering import Table

    table = Table(history, history.find_measured(query, arguments.limit or DRAWN)[::-1])
    names = [as_seen(name) for name in arguments.figure or ()]
    known = [figure.name for figure in table.figures()]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"No value of {unknown[0]!r} is among these results. They have {known[:40]}.")
    save_series(arguments.series, table.chosen(names, len(names) or PANELS))


def _plot(history: History, entry: Entry, path: Path, kind: str) -> None:
    from speckleqc.review.measurements import kept_image

    result = history.result(entry.id)
    if not result or not result.displacement:
        raise InputError(f"Result {entry.id} has no displacement field to draw. Choose another with --id.")
    reference = kept_image(history.images(result).get("reference"))
    save_picture(path, result, reference, kind, history.recipe(entry.recipe_digest))


def _local(entry: Entry) -> str:
    return datetime.fromtimestamp(entry.time_s).astimezone().isoformat(" ", "seconds")
