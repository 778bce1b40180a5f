"""`speckleqc stylus`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from speckleqc.cli.wording import printable
from speckleqc.errors import InputError
from speckleqc.records import local_time
from speckleqc.records.event import command_line
from speckleqc.review.csv_file import as_text, write_header, write_rows
from speckleqc.review.output import writing
from speckleqc.review.training_set import export_training_set
from speckleqc.settings.station import load_station
from speckleqc.store.edits.readings import Readings
from speckleqc.store.history import History
from speckleqc.stylus.accuracy import accuracies
from speckleqc.stylus.entry import Typed, enter, name_of, withdraw
from speckleqc.stylus.sheet import read_sheet
from speckleqc.stylus.worklist import worth_measuring

SHEET_COLUMNS = ("part_id", "result_id", "local_time", "why", "ra_um")


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    add = {}
    for name, act, summary in (
        ("list", _list, "name the recent parts that are most worth measuring"),
        ("enter", _enter, "enter one part's reading"),
        ("import", _import, "enter the readings in a CSV or XLSX file"),
        ("withdraw", _withdraw, "take back a reading"),
        ("status", _status, "give each model's error and coverage, from the readings"),
        ("export", _export, "write the images and their readings as a training set"),
    ):
        action = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        action.add_argument("config", type=Path, metavar="CONFIG", help="the station file")
        action.set_defaults(act=act)
        add[name] = action.add_argument
    add["list"]("--count", type=int, default=10, metavar="N", help="default: %(default)s")
    add["list"]("--recipe", metavar="NAME", help="only this recipe's parts")
    add["list"]("--csv", type=Path, metavar="FILE", help="write them as a sheet to fill in and import")
    add["enter"]("part_id", metavar="PART", help="the part id")
    add["enter"]("ra", metavar="RA", help="in µm")
    add["enter"]("--result", action="store_true", help="PART is a result's number")
    add["import"]("sheet", type=Path, metavar="SHEET", help="with the columns part_id and ra_um")
    add["withdraw"]("result_id", type=int, metavar="RESULT", help="the result's number")
    add["export"]("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    add["export"]("--recipe", action="append", default=[], metavar="NAME", help="may be repeated")


def run(arguments: Namespace) -> int:
    for line in arguments.act(load_station(arguments.config).data_dir, arguments):
        print(printable(line))
    return 0


def _list(data_dir: Path, arguments: Namespace) -> Iterator[str]:
    if not 0 < arguments.count <= 1000:
        raise InputError(f"--count is {arguments.count}. Give 1 to 1000.")
    wanted = worth_measuring(History(data_dir), Readings(data_dir).read(), arguments.count, arguments.recipe)
    if not wanted:
        raise InputError(
            "No recent part has a sound microscope image and no reading. Inspect more parts, "
            "or lower storage.pass_images_every."
        )
    if not arguments.csv:
        for entry, why in wanted:
            yield f"Result {entry.id}  {local_time(entry.time_s)}  {entry.part_id or '(no part id)'}  {why}"
        return
    if arguments.csv.is_file():
        raise InputError(f"{arguments.csv} may hold readings, so it was left alone. Name a new file.")
    rows = [(as_text(each.part_id or ""), each.id, local_time(each.time_s), why, "") for each, why in wanted]
    with writing(arguments.csv, ".csv", data_dir) as file:
        write_header(file, SHEET_COLUMNS, decimal_comma=False)
        write_rows(file, rows, decimal_comma=False)


def _enter(data_dir: Path, arguments: Namespace) -> Iterator[str]:
    name = arguments.part_id.encode(errors="replace").decode()
    typed = Typed(arguments.ra, result=name) if arguments.result else Typed(arguments.ra, part_id=name)
    yield enter(data_dir, [typed], command_line())[0].text


def _import(data_dir: Path, arguments: Namespace) -> Iterator[str]:
    rows, empty, summaries = read_sheet(arguments.sheet, History(data_dir))
    entered = enter(data_dir, rows, command_line())
    yield from (each.text for each in entered)
    if len(rows) > len(entered):
        yield "Where a part has several rows, its reading is their mean."
    for line, name in summaries.items():
        yield f"Line {line} ({name}) sums up other rows, so it was left out."
    if empty:
        yield f"Rows with no Ra yet: {empty}."


def _withdraw(data_dir: Path, arguments: Namespace) -> Iterator[str]:
    reading = withdraw(data_dir, arguments.result_id, command_line())
    yield f"{name_of(reading)} no longer has the reading of {reading.ra_um:g} µm."


def _status(data_dir: Path, _arguments: Namespace) -> Iterator[str]:
    readings = Readings(data_dir).read()
    yield f"{len(readings)} readings of {len({each.specimen for each in readings})} specimens."
    for each in accuracies(readings):
        yield f"Model {each.model}: {each.finding}. {each.text}"


def _export(data_dir: Path, arguments: Namespace) -> Iterator[str]:
    yield from export_training_set(data_dir, arguments.out, arguments.recipe)
