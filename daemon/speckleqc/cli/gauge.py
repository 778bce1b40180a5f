"""`speckleqc gauge`."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import yaml
from tqdm import tqdm

from speckleqc.cli.wording import printable
from speckleqc.errors import InputError
from speckleqc.images import image_files
from speckleqc.inference.grade import read_roughness_bundle
from speckleqc.pipeline.inspector import Inspector
from speckleqc.recipe import Recipe, load_recipe
from speckleqc.review.gauge import proposed_settings, studies, with_some_limit
from speckleqc.review.gauge_report import shortages, study_lines
from speckleqc.review.readings import Limit, Readings, read_displacement, read_roughness
from speckleqc.service.setup import check_roughness
from speckleqc.settings.yaml_file import YamlFile

Item = TypeVar("Item")

SETS = {
    "--still": "speckle images of one part at rest; the first is the reference",
    "--good": "speckle images of good parts; without --before, the first is their standing reference",
    "--before": "each good part's own reference, under the same file name",
    "--still-surface": "microscope images of one spot",
    "--good-surfaces": "microscope images of good parts",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="measure by it, and study its limits")
    for option, what in SETS.items():
        parser.add_argument(option, type=Path, metavar="FOLDER", help=what)


def run(arguments: Namespace) -> int:
    recipe = _recipe(arguments)
    gives_ra = bool(recipe.roughness and read_roughness_bundle(recipe.roughness.model).manifest.ra_range_um)
    inspector = Inspector(with_some_limit(recipe, model_gives_ra=gives_ra))
    still_pairs = arguments.still and _pairs(arguments.still, None)
    good_pairs = arguments.good and _pairs(arguments.good, arguments.before)
    still: dict[Limit, list[float]] = {}
    good: dict[Limit, list[float]] = {}
    if still_pairs:
        readings = read_displacement(inspector, _shown(still_pairs), still=True)
        still |= _usable(readings, arguments.still)
        if (noise_px := readings.vector_noise_px) is not None:
            scale = inspector.displacement.mm_per_px
            in_um = f" ({1000 * noise_px * scale:.2g} µm)" if scale else ""
            print(f"# Each cell's dx and dy repeat to {noise_px:.2g} px{in_um}, 1 sd.")
    if good_pairs:
        good |= _usable(read_displacement(inspector, _shown(good_pairs), still=False), arguments.good)
    for values, folder in ((still, arguments.still_surface), (good, arguments.good_surfaces)):
        if folder:
            values |= _usable(
                read_roughness(inspector, _shown(image_files(folder)), still=values is still), folder
            )
    found = studies(inspector.recipe, still, good)
    for study in found:
        print("\n".join(f"# {printable(line)}" for line in study_lines(study)))
    for shortage in shortages(found):
        logging.warning(shortage)
    if any(study.proposal is not None for study in found):
        print(
            "#\n# The recipe with the proposed limits. They tell unusual parts from usual ones; only you know"
        )
        print("# what the product can bear. Never loosen a limit that comes from its drawing.")
        print(
            yaml.safe_dump(proposed_settings(recipe, found), sort_keys=False, default_flow_style=None), end=""
        )
    return 0


def _recipe(arguments: Namespace) -> Recipe:
    needed = {"displacement": arguments.still or arguments.good}
    needed["roughness"] = arguments.still_surface or arguments.good_surfaces
    sections = [name for name, given in needed.items() if given]
    if not sections or (arguments.before and not arguments.good):
        raise InputError(
            "Give --still or --good for displacement, --still-surface or --good-surfaces for roughness."
        )
    if not arguments.recipe:
        settings = {
            "displacement": {"reference": "per_part" if arguments.before else "standing"},
            "roughness": {},
        }
        return Recipe.model_validate({"name": "proposed"} | {name: settings[name] for name in sections})
    recipe, file = load_recipe(arguments.recipe), YamlFile(arguments.recipe)
    for name in sections:
        if not getattr(recipe, name):
            raise file.error((name,), f"is missing. Add '{name}: {{}}', or leave out its images")
    if recipe.displacement and recipe.displacement.per_part and arguments.good and not arguments.before:
        raise file.error(
            ("displacement", "reference"), "is per_part. Add --before, with each part's reference"
        )
    if recipe.roughness:
        check_roughness(recipe.roughness, file)
    return recipe


def _pairs(folder: Path, before: Path | None) -> list[tuple[Path, Path]]:
    """Each image after its reference."""
    paths = image_files(folder)
    if before is None:
        if len(paths) < 3:
            raise InputError(
                f"{folder} needs a reference and at least two more images, but holds {len(paths)}."
            )
        return [(paths[0], path) for path in paths[1:]]
    references = {path.stem.casefold(): path for path in image_files(before)}
    if lone := next((path for path in paths if path.stem.casefold() not in references), None):
        raise InputError(f"{before} has no image named like {lone}. Give a part's two images one name.")
    return [(references[path.stem.casefold()], path) for path in paths]


def _shown(items: Sequence[Item]) -> Iterable[Item]:
    return tqdm(items, unit="image", delay=2, leave=False, disable=None)


def _usable(readings: Readings, folder: Path) -> dict[Limit, list[float]]:
    used = max(map(len, readings.values.values()), default=0)
    if used < 2:
        first = f" {readings.left_out[0]}" if readings.left_out else ""
        raise InputError(f"A study needs two readings or more, but {folder} gave {used}.{first}")
    for why in readings.left_out:
        logging.warning("Left out %s", printable(why))
    if readings.left_out:
        print(printable(f"# Left out: {len(readings.left_out)} of the images in {folder}."))
    return readings.values
