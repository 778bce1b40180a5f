"""`speckleqc measure`."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.files import add_file_arguments, judge_files, recipe_with
from speckleqc.cli.frames import Frames
from speckleqc.cli.outputs import add_output_arguments, outputs
from speckleqc.errors import InputError
from speckleqc.images import Image, image_id, size_text
from speckleqc.inspection.following import Follower
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.inspection.trust import coarse_text
from speckleqc.recipe import MAX_CELL_PX, MIN_CELL_PX
from speckleqc.records.result import ReferenceName


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The first image is the reference, and all others are measured from it."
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
    add_output_arguments(parser)


def run(arguments: Namespace) -> int:
    if arguments.cell is not None and not MIN_CELL_PX <= arguments.cell <= MAX_CELL_PX:
        raise InputError(f"The cell size is {arguments.cell}. Give {MIN_CELL_PX} to {MAX_CELL_PX} px.")
    recipe = recipe_with("displacement", arguments.recipe, cell_px=arguments.cell, step_px=arguments.step)
    if (section := recipe.displacement) and (section.step_px or 0) > section.cell_px:
        raise InputError(
            f"A step of {section.step_px} px leaves gaps between cells of {section.cell_px} px. "
            f"Give a --step of {section.cell_px} or less."
        )
    assert recipe.displacement
    if (incremental := recipe.displacement.incremental) and arguments.method == "paper":
        raise InputError("The paper's method has no incremental reference. Leave out --method.")
    inspector, frames = Inspector(recipe), Frames(arguments.images)
    series, count = iter(frames), len(frames) - 1
    reference_path, reference = next(series)
    if not count:
        raise InputError(
            f"There is only the reference {reference_path}. Give the images to measure after it."
        )
    reference_name = ReferenceName(id=image_id(reference), time=None)
    baseline = inspector.baseline(reference)
    paper = inspector.baseline(reference, method="paper").tracker if arguments.method == "paper" else None
    follower = Follower(inspector, baseline) if incremental else None
    if needed_cell_px := baseline.tracker.needed_cell_px:
        logging.warning(coarse_text(needed_cell_px))

    def examine(findings: Findings, path: Path, image: Image) -> None:
        if image.shape != reference.shape:
            raise InputError(
                f"{path} is {size_text(image)}, but the reference {reference_path} is "
                f"{size_text(reference)}. Use images of one size."
            )
        findings.reference = reference_name
        if follower:
            follower.add_displacement(findings, image)
        else:
            inspector.add_displacement(
                findings, baseline, image, shown=paper.measure(image) if paper else None
            )

    passed = True
    with outputs(arguments, frames.files, count, reference, recipe) as write:
        for result in judge_files(series, count, inspector, examine, as_json=arguments.json):
            passed &= result.verdict == "PASS"
            write(result)
    return 0 if passed else 1
