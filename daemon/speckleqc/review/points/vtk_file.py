"""A field as a mesh for ParaView."""

from pathlib import Path

import meshio
import numpy as np

from speckleqc.records.result import Displacement
from speckleqc.review.output import writing
from speckleqc.review.points.quantities import lengths_px, plain_numbers

FORMATS = {".vtu": "vtu", ".vtk": "vtk42"}  # older readers do not know version 5.1 of the legacy format


def save_vtk(path: Path, section: Displacement) -> None:
    """Lengths are in mm where there is a scale. Faces join only points with a vector, so holes stay open."""
    lengths = {name: each.ravel() * (section.mm_per_px or 1) for name, each in lengths_px(section).items()}
    data = {name: each.ravel() for name, each in plain_numbers(section).items()} | {"sigma": lengths["sigma"]}
    flat = np.zeros(lengths["x"].size)
    for kind in ("", "_less_rigid") if section.rigid_removed else ("",):
        data[f"displacement{kind}"] = np.column_stack([lengths[f"dx{kind}"], lengths[f"dy{kind}"], flat])
    points = np.arange(flat.size).reshape(section.rows, section.columns)
    faces = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], -1).reshape(-1, 4)
    faces = faces[data["valid"][faces].all(axis=1)]
    cells = {"quad": faces, "vertex": np.setdiff1d(points, faces)[:, None]}
    mesh = meshio.Mesh(
        np.column_stack([lengths["x"], lengths["y"], flat]),
        {kind: members for kind, members in cells.items() if members.size},
        point_data=data,
    )
    with writing(path, path.suffix.lower()) as file:
        mesh.write(file.name, FORMATS[path.suffix.lower()])
