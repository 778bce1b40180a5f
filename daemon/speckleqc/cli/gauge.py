"""`speckleqc gauge`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.wording import printable
from speckleqc.errors import InputError
from speckleqc.recipe import Recipe, load_recipe
from speckleqc.settings.yaml_file import YamlFile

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
    from speckleqc.review.gauge_report import Folders, report

    folders = Folders(*(getattr(arguments, name) for name in Folders._fields))
    lines, proposed_yaml = report(_recipe(arguments), folders)
    for line in lines:  # as comments, so that the whole output is a recipe
        print(f"# {printable(line)}".rstrip())
    print(proposed_yaml, end="")
    return 0


def _recipe(arguments: Namespace) -> Recipe:
    from speckleqc.service.setup import check_roughness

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
