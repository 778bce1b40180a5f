"""What the commands that judge image files share."""

import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tqdm import tqdm

from speckleqc.cli.frames import NamedFrame
from speckleqc.cli.wording import describe
from speckleqc.images import Image
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import Recipe, load_recipe
from speckleqc.records import time_text
from speckleqc.records.result import Result, Trigger
from speckleqc.settings.yaml_file import YamlFile


def add_file_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("images", nargs="+", type=Path, metavar="IMAGE", help="or a folder, or a video")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="judge by this recipe's limits")
    parser.add_argument("--json", action="store_true", help="print one result to a line")


def recipe_with(name: str, path: Path | None, **options: object) -> Recipe:
    """The recipe with the options that were given. Its section must be there, and is always judged."""
    recipe = load_recipe(path) if path else Recipe.model_validate({"name": "default", name: {}})
    section = getattr(recipe, name)
    if path and not section:
        raise YamlFile(path).error((name,), "is missing. Add it, or leave out --recipe")
    given = {key: value for key, value in options.items() if value is not None}
    return recipe.model_copy(update={name: section.model_copy(update=given | {"judge": True})})


def judge_files(
    frames: Iterable[NamedFrame],
    count: int,
    inspector: Inspector,
    examine: Callable[[Findings, Path, Image], None],
    *,
    as_json: bool,
) -> Iterator[Result]:
    """Print each frame's result as it is found."""
    progress = tqdm(frames, total=count, unit="image", delay=1, leave=False, disable=None)
    for number, (path, image) in enumerate(progress, 1):
        findings = Findings()
        examine(findings, path, image)
        name = path.name.encode(errors="replace").decode()
        trigger = Trigger(
            id=number,
            time=time_text(time.time()),
            station=None,
            part_id=name,
            source="replay",
            recipe=inspector.name,
        )
        result = findings.result(trigger)
        limited = (inspector.displacement if result.displacement else inspector.roughness).has_limit
        tqdm.write(result.to_json() if as_json else describe(result, limited=limited))
        yield result
