"""What the commands that read a station's history share."""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeVar, get_args

from speckleqc.errors import InputError
from speckleqc.records import Verdict
from speckleqc.records.tags import parse_tags
from speckleqc.review.times import parse_time
from speckleqc.store.history import MAX_ID, Entry, History, Query

T = TypeVar("T")


def add_search_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
    group = parser.add_argument_group("which results (all, unless narrowed)")
    group.add_argument("--id", metavar="N", help="a result's id, or a range: 100..200, ..200, 100..")
    group.add_argument("--part", metavar="ID", help="a whole part id")
    group.add_argument(
        "--verdict", action="append", metavar="V", help="PASS, FAIL, INVALID, or several: FAIL,INVALID"
    )
    group.add_argument(
        "--since", metavar="TIME", help="such as 2h, today, 06:30 or '2027-01-04 06:30'; local time"
    )
    group.add_argument("--until", metavar="TIME", help="up to this time, or to the end of this date")
    group.add_argument(
        "--tag", action="append", metavar="NAME=VALUE", help="with this tag, such as lot=L1; may be repeated"
    )
    group.add_argument("--recipe-name", metavar="NAME", help="made under the recipe of this name")


def query_of(arguments: Namespace) -> Query:
    now = datetime.now()
    since_s = None if arguments.since is None else parse_time(arguments.since, now)
    until_s = None if arguments.until is None else parse_time(arguments.until, now, day_end=True)
    if since_s is not None and until_s is not None and since_s >= until_s:
        raise InputError(f"--since {arguments.since} is not before --until {arguments.until}. Swap them.")
    first_id, last_id = (0, MAX_ID) if arguments.id is None else _ids(arguments.id)
    verdicts = [
        word for given in arguments.verdict or () for word in re.split(r"[, ]+", given.strip().upper())
    ]
    if unknown := set(verdicts) - set(get_args(Verdict)):
        raise InputError(f"There is no verdict {min(unknown)!r}. Use PASS, FAIL or INVALID.")
    part_id, recipe = _storable(arguments.part), _storable(arguments.recipe_name)
    tags = parse_tags(_storable(text) or "" for text in arguments.tag or ())
    return Query(part_id, verdicts, recipe, since_s, until_s, first_id, last_id, tags)  # type: ignore[arg-type]


def with_progress(history: History, query: Query) -> Iterator[Entry]:
    return counted(history.stream(query), history, query)


def counted(parts: Iterator[T], history: History, query: Query) -> Iterator[T]:
    """With a progress bar."""
    from tqdm import tqdm

    total = sum(history.counts(query).values())
    return iter(tqdm(parts, total=total, unit="part", delay=1, leave=False, disable=None))


def _ids(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,19})|(\d{0,19})(?:\.\.|-)(\d{0,19})", text.strip())
    if not match:
        raise InputError(f"--id is {text!r}. Give a result's number or a range, or --part for a part id.")
    first_id, last_id = int(match[1] or match[2] or 0), int(match[1] or match[3] or MAX_ID)
    if first_id > last_id:
        raise InputError(f"--id is {text!r}. Put the lower id first.")
    return first_id, last_id


def _storable(text: str | None) -> str | None:
    try:
        return text and text.encode().decode()
    except UnicodeEncodeError:
        raise InputError(
            f"{text!r} is not UTF-8 text. Set the terminal to UTF-8, and type it again."
        ) from None
