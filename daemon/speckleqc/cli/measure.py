"""`speckleqc measure`."""

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.files import add_file_arguments, judge_files, recipe_with
from speckleqc.errors import InputError
from speckleqc.images import Image, read_image, size_text
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.inspection.trust import coarse_text
from speckleqc.pictures import save_picture
from speckleqc.recipe import MIN_CELL_PX
from speckleqc.records.result import ReferenceName
from speckleqc.store.references import image_id


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE")
    add_file_arguments(parser)
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=["verified", "paper"],
        default="verified",
        help="whose field to show; the verdict always rests on verified vectors",
    )
    parser.add_argument("--cell", type=int, metavar="PX", help="a cell's side (the recipe's, or 50)")
    parser.add_argument("--step", type=int, metavar="PX", help="from one cell to the next (the cell's side)")
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw the last image's arrows here, earlier ones in FILE-1...",
    )


def run(arguments: Namespace) -> int:
    if arguments.cell is not None and arguments.cell < MIN_CELL_PX:
        raise InputError(f"The cell size is {arguments.cell}. Give {MIN_CELL_PX} px or more.")
    recipe = recipe_with("displacement", arguments.recipe, cell_px=arguments.cell, step_px=arguments.step)
    plots = _plot_paths(arguments.plot, [arguments.reference, *arguments.images]) if arguments.plot else []
    inspector, reference = Inspector(recipe), read_image(arguments.reference)
    reference_name = ReferenceName(id=image_id(reference), time=None)
    baseline = inspector.baseline(reference)
    paper = inspector.baseline(reference, method="paper").tracker if arguments.method == "paper" else None
    if needed_cell_px := baseline.tracker.needed_cell_px:
        logging.warning(coarse_text(needed_cell_px))

    def examine(findings: Findings, path: Path, image: Image) -> None:
        if image.shape != reference.shape:
            raise InputError(
                f"{path} is {size_text(image)}, but the reference {arguments.reference} is "
                f"{size_text(reference)}. Use images of one size."
            )
        findings.reference = reference_name
        inspector.add_displacement(findings, baseline, image, shown=paper.measure(image) if paper else None)

    passed = True
    for result in judge_files(arguments.images, inspector, examine, as_json=arguments.json):
        passed &= result.verdict == "PASS"
        if plots:
            save_picture(plots[result.id - 1], result, reference, recipe=json.loads(recipe.content))
    return 0 if passed else 1


def _plot_paths(last: Path, inputs: list[Path]) -> list[Path]:
    """One for each input but the reference."""
    plots = [last.parent / f"{last.stem}-{number}{last.suffix}" for number in range(1, len(inputs) - 1)] + [
        last
    ]
    if taken := {path.resolve() for path in plots} & {path.resolve() for path in inputs}:
        raise InputError(f"--plot would overwrite the image {min(taken)}. Name another file.")
    return plots
