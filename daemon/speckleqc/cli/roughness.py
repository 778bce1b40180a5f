"""`speckleqc roughness`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from speckleqc.cli.files import add_file_arguments, judge_files, recipe_with
from speckleqc.cli.frames import Frames
from speckleqc.images import Image
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.service.setup import check_roughness
from speckleqc.settings.yaml_file import YamlFile


def add_arguments(parser: ArgumentParser) -> None:
    add_file_arguments(parser)
    parser.add_argument(
        "--model", type=Path, metavar="BUNDLE", help="instead of the recipe's, or the shipped one"
    )


def run(arguments: Namespace) -> int:
    inspector = Inspector(recipe_with("roughness", arguments.recipe, model=arguments.model, collect=False))
    inspector.warm_up(speckle=False, microscope=True)
    if arguments.recipe:
        check_roughness(inspector.roughness, YamlFile(arguments.recipe))

    def examine(findings: Findings, _path: Path, image: Image) -> None:
        inspector.add_roughness(findings, image)

    frames = Frames(arguments.images)
    results = judge_files(frames, len(frames), inspector, examine, as_json=arguments.json)
    verdicts = {result.verdict for result in results}
    return 0 if verdicts == {"PASS"} else 1
