"""`speckleqc replay`."""

import json
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from speckleqc.cli.search import add_search_arguments, query_of, with_progress
from speckleqc.cli.wording import printable
from speckleqc.errors import InputError, StoreError
from speckleqc.inference.bundle import read_bundle, read_fields
from speckleqc.recipe import Recipe
from speckleqc.settings.station import Station, load_station
from speckleqc.settings.yaml_file import YamlFile
from speckleqc.store.edits.recipe_versions import RecipeVersions
from speckleqc.store.history import Entry, History

if TYPE_CHECKING:
    from speckleqc.review.rejudge import Rejudged


def add_arguments(parser: ArgumentParser) -> None:
    add_search_arguments(parser)
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="judge by this, not the station's own")
    parser.add_argument("--model", type=Path, metavar="BUNDLE", help="a roughness or overlap model to try")
    parser.add_argument("--json", action="store_true", help="print a line for every part, changed or not")


def run(arguments: Namespace) -> int:
    from speckleqc.review.rejudge import CannotJudge, Replay

    query, station = query_of(arguments), load_station(arguments.config)
    history, recipe = History(station.data_dir), _recipe(station, arguments)
    if query.recipe is None:  # another product's parts say nothing about this recipe
        query = replace(query, recipe=_product(history, recipe))
    replay, tally = Replay(history, recipe), Counter[str]()
    for entry in with_progress(history, query):
        try:
            if not (result := history.result(entry.id)):
                raise CannotJudge("It has just passed the station's limit of age or size.")
            outcome: Rejudged | str = replay.judge(result)
        except (CannotJudge, StoreError) as error:
            outcome = str(error)
        kind = _kind(entry, outcome)
        tally[kind] += 1
        if arguments.json:
            tqdm.write(_as_json(entry, outcome))
        elif kind != "unchanged":
            tqdm.write(_in_words(entry, outcome))
    if not arguments.json:
        print(
            printable(
                f"{tally.total():,} parts of '{query.recipe}', judged by '{recipe.name}' ({recipe.digest}):"
            )
        )
        for kind, count in sorted(tally.items()):
            print(f"{count:10,}  {kind}")
    return 0


def _recipe(station: Station, arguments: Namespace) -> Recipe:
    from speckleqc.service.setup import load_station_recipe

    paths = [arguments.recipe] if arguments.recipe else [station.recipe, *station.other_recipes.values()]
    for path in paths:
        saved = RecipeVersions(station.data_dir, arguments.config, path)
        recipe = load_station_recipe(path, station, None if arguments.recipe else saved.content())
        if arguments.recipe or arguments.recipe_name in (None, recipe.name):
            return _with_model(recipe, path, arguments.model) if arguments.model else recipe
    raise InputError(f"The station has no recipe named {arguments.recipe_name!r} now. Add --recipe FILE.")


def _with_model(recipe: Recipe, path: Path, model: Path) -> Recipe:
    from speckleqc.displacement.overlap.network import OverlapManifest
    from speckleqc.service.setup import check_roughness

    name = "displacement" if read_fields(model).get("kind") == "overlap" else "roughness"
    if not (section := getattr(recipe, name)) or not section.judge:
        raise InputError(f"{model} is a model for {name}, which {path} does not judge. Give another.")
    section = section.model_copy(update={"model": model})
    if name == "roughness":
        check_roughness(section, YamlFile(path))
    else:
        read_bundle(model, OverlapManifest)
    return recipe.model_copy(update={name: section})


def _product(history: History, recipe: Recipe) -> str:
    names = history.recipe_names()
    if recipe.name in names or not names:
        return recipe.name
    if len(names) > 1:
        raise InputError(
            f"No part was made under a recipe named {recipe.name!r}. "
            f"Say whose parts to judge with --recipe-name: {', '.join(map(repr, names))}."
        )
    return names[0]


def _kind(entry: Entry, outcome: "Rejudged | str") -> str:
    if isinstance(outcome, str):
        return "not judged again"
    return "unchanged" if outcome.verdict == entry.verdict else f"{entry.verdict} -> {outcome.verdict}"


def _in_words(entry: Entry, outcome: "Rejudged | str") -> str:
    start = f"{entry.id:8}  {entry.part_id or '-':16}"
    if isinstance(outcome, str):
        return printable(f"{start}  {entry.verdict}, not judged again. {outcome}")
    lines = [f"{start}  {_kind(entry, outcome)}, from its {outcome.basis}"]
    lines += [f"{'':10}{reason.code}: {reason.message}" for reason in outcome.reasons]
    return "\n".join(map(printable, lines))


def _as_json(entry: Entry, outcome: "Rejudged | str") -> str:
    line: dict[str, object] = {
        "id": entry.id,
        "time": entry.time,
        "part_id": entry.part_id,
        "was": entry.verdict,
    }
    if isinstance(outcome, str):
        return json.dumps(line | {"verdict": None, "reasons": [], "basis": None, "why_not": outcome})
    reasons = [reason.model_dump() for reason in outcome.reasons]
    return json.dumps(
        line | {"verdict": outcome.verdict, "reasons": reasons, "basis": outcome.basis, "why_not": None}
    )
