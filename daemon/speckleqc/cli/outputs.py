"""The files that `measure` writes: pictures, a table of points, and meshes."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.images import Image
from speckleqc.pictures import ALL_KINDS, save_picture
from speckleqc.recipe import Recipe
from speckleqc.records.result import Result
from speckleqc.review.output import writing


def add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw the last image's field here, earlier ones in FILE-1...",
    )
    parser.add_argument(
        "--kind",
        type=_kinds,
        action="extend",
        help=f"what --plot draws: all, or any of {', '.join(ALL_KINDS)}, with commas between (arrows)",
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="a row for each point of each image")
    parser.add_argument(
        "--decimal-comma", action="store_true", help="for spreadsheets that expect 1,5 and semicolons"
    )
    parser.add_argument(
        "--vtk", type=Path, metavar="FILE.vtu", help="a mesh for ParaView; for a series, FILE-1, FILE-2..."
    )


@contextmanager
def outputs(
    arguments: Namespace, inputs: Sequence[Path], count: int, reference: Image, recipe: Recipe
) -> Iterator[Callable[[Result], None]]:
    """Gives the function that writes each of `count` results. Names are checked before any work is done."""
    plots = _plot_paths(arguments.plot, list(dict.fromkeys(arguments.kind or ())), count)
    meshes = _mesh_paths(arguments.vtk, count)
    named = [path for by_kind in plots for path in by_kind.values()] + meshes
    _check(named + ([arguments.csv] if arguments.csv else []), inputs)
    with ExitStack() as stack:
        table = arguments.csv and stack.enter_context(writing(arguments.csv, ".csv"))

        def write(result: Result) -> None:
            assert result.displacement and result.part_id
            for kind, path in plots[result.id - 1].items() if plots else ():
                save_picture(path, result, reference, kind, json.loads(recipe.content))
            if table:
                from speckleqc.review.points.csv_rows import write_points

                comma = arguments.decimal_comma
                write_points(table, result.id, result.part_id, result.displacement, decimal_comma=comma)
            if meshes:
                from speckleqc.review.points.vtk_file import save_vtk

                save_vtk(meshes[result.id - 1], result.displacement)

        yield write


def _kinds(text: str) -> list[str]:
    kinds = [each.strip().replace("_", "-") for each in text.lower().split(",")]
    if unknown := [each for each in kinds if each not in (*ALL_KINDS, "all")]:
        raise ArgumentTypeError(f"there is no picture {unknown[0]!r}. Use all, {', '.join(ALL_KINDS)}")
    return list(ALL_KINDS) if "all" in kinds else kinds


def _plot_paths(path: Path | None, kinds: list[str], count: int) -> list[dict[str, Path]]:
    """For each image, by kind."""
    if not path:
        if kinds:
            raise InputError("--kind chooses what --plot draws. Add --plot FILE.")
        return []
    last = {kind: _marked(path, kind) if len(kinds) > 1 else path for kind in kinds or ["arrows"]}
    return [{kind: _marked(each, n) for kind, each in last.items()} for n in range(1, count)] + [last]


def _mesh_paths(path: Path | None, count: int) -> list[Path]:
    """ParaView opens numbered files as one series."""
    if not path:
        return []
    if path.suffix.lower() not in (".vtu", ".vtk"):
        raise InputError(f"Cannot tell the format of the mesh {path}. End it in .vtu or .vtk.")
    return [path] if count == 1 else [_marked(path, number) for number in range(1, count + 1)]


def _marked(path: Path, mark: object) -> Path:
    return path.parent / f"{path.stem}-{mark}{path.suffix}"


def _check(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    if taken := {path.resolve() for path in paths} & {path.resolve() for path in inputs}:
        raise InputError(f"The output would overwrite the image {min(taken)}. Name another file.")
    if Path("-") in paths:
        raise InputError("Standard output carries the results. Name a file in place of -.")
    if missing := [folder for folder in {path.parent for path in paths} if not folder.is_dir()]:
        raise InputError(f"There is no folder {missing[0]} to write in. Make it, or name another file.")
