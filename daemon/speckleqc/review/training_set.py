"""Images with their stylus readings, as a folder that `train` and `compare` take."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.images import image_id, read_image, write_image
from speckleqc.review.csv_file import as_text, write_header, write_rows
from speckleqc.store.edits.readings import Readings, StylusReading

COLUMNS = ("file", "specimen", "ra_um", "result_id", "recipe", "note")
REFUSED = "The station's model refused this image."


def export_training_set(data_dir: Path, out: Path, recipes: Sequence[str]) -> list[str]:
    """Returns what to tell the user. The folder appears whole or not at all."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} holds something already, so it was left alone. Name a new folder.")
    store = Readings(data_dir)
    chosen = _of_recipes(store.read(), recipes)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".speckleqc-", dir=out.parent) as name:
        folder = Path(name, "set")
        written = _write_images(store, chosen, folder)
        if not written:
            raise InputError(
                "No reading has its image. Measure the parts that 'speckleqc stylus list' names."
            )
        lists = {
            "train.csv": [each for each in written if not each.held_back],
            "held-back.csv": [each for each in written if each.held_back],
            "labels.csv": written,
        }
        for file_name, readings in lists.items():
            with (folder / file_name).open("wb") as file:
                write_header(file, COLUMNS, decimal_comma=False)
                write_rows(file, map(_row, readings), decimal_comma=False)
        folder.replace(out)
    lines = [
        f"{out / file_name}: {len(readings)} images of {len({each.specimen for each in readings})} specimens"
        for file_name, readings in lists.items()
    ]
    if left_out := len(chosen) - len(written):
        lines.append(f"Left out {left_out} readings whose image is not kept, is damaged, or repeats another.")
    if refused := sum(each.refused for each in written):
        lines.append(
            f"The station's model refused {refused} of the images, as the column note shows. "
            "Look at them, and delete the rows of spoiled ones."
        )
    return lines


def _of_recipes(readings: list[StylusReading], recipes: Sequence[str]) -> list[StylusReading]:
    if not readings:
        raise InputError("There are no stylus readings yet. Enter some with 'speckleqc stylus enter'.")
    known = sorted({each.recipe for each in readings})
    names = ", ".join(map(repr, known))
    if unknown := [name for name in recipes if name not in known]:
        raise InputError(f"Recipe {unknown[0]!r} has no readings. Give one of {names}.")
    if not recipes and len(known) > 1:
        raise InputError(
            f"The readings are of the recipes {names}, and a model knows one material. "
            "Add --recipe for each one that belongs in this set."
        )
    return [each for each in readings if each.recipe in (recipes or known)]


def _write_images(store: Readings, readings: list[StylusReading], folder: Path) -> list[StylusReading]:
    (folder / "images").mkdir(parents=True)
    written: dict[str, StylusReading] = {}
    for reading in readings:
        try:
            image = read_image(store.image(reading.result_id))
        except InputError:
            continue
        if written.setdefault(image_id(image), reading) is reading:
            write_image(folder / _file(reading), image)
    return list(written.values())


def _file(reading: StylusReading) -> str:
    return f"images/{reading.result_id}.png"


def _row(reading: StylusReading) -> list[object]:
    names = as_text(reading.specimen), as_text(reading.recipe)
    note = REFUSED if reading.refused else ""
    return [_file(reading), names[0], reading.ra_um, reading.result_id, names[1], note]
