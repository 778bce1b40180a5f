"""The images kept with a result: plain TIFF files, named by result id and never by users' text."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from speckleqc.errors import StoreError
from speckleqc.records.result import Result
from speckleqc.store.database import Database
from speckleqc.store.folder import IMAGES
from speckleqc.store.schema import last_accepted_id

if TYPE_CHECKING:
    from speckleqc.images import Image

MIN_FREE_BYTES = 100_000_000  # images leave this much for results and references


def frame_path(data_dir: Path, result_id: int, camera: str) -> Path:
    """`camera` is speckle or microscope."""
    return data_dir / IMAGES / str(result_id // 1000) / f"{result_id}-{camera}.tif"


def newest_frame_path(data_dir: Path, camera: str) -> Path | None:
    kept = (data_dir / IMAGES).glob(f"*/*-{camera}.tif")
    return max(kept, key=lambda path: int(path.name.partition("-")[0]), default=None)


def reference_path(data_dir: Path, reference_id: str) -> Path:
    return data_dir / IMAGES / "references" / f"{reference_id}.tif"


def image_path(data_dir: Path, result: Result, role: str) -> Path:
    """Where a result's speckle, microscope or reference image is, if it was kept."""
    if role == "reference" and result.reference:
        return reference_path(data_dir, result.reference.id)
    return frame_path(data_dir, result.id, role)


def keep(database: Database, data_dir: Path, result: Result, frames: Mapping[str, "Image"]) -> None:
    """Raises StoreError. A reference that several results share lives as long as the newest of them."""
    _save(database, result.id, {image_path(data_dir, result, role): image for role, image in frames.items()})


def keep_replaced(database: Database, reference_id: str, image: "Image") -> None:
    """Keep a reference until every part so far has left the history. Raises StoreError."""
    with database.transaction() as connection:
        last_id = last_accepted_id(connection)  # the results that name it may not all be stored yet
    _save(database, last_id, {reference_path(database.data_dir, reference_id): image})


def _save(database: Database, result_id: int, images: Mapping[Path, "Image"]) -> None:
    import cv2  # here, so that reading the history does without it

    data_dir = database.data_dir
    try:
        if shutil.disk_usage(data_dir).free < MIN_FREE_BYTES:
            raise StoreError(
                f"Under {MIN_FREE_BYTES // 10**6} MB are free in {data_dir}. Free some disk space."
            )
        rows = [(str(path.relative_to(data_dir)), result_id, image.nbytes) for path, image in images.items()]
        with database.transaction() as connection:  # the row comes first, so that no file escapes the limits
            connection.executemany(
                "INSERT INTO images VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET id = max(id, excluded.id)",
                rows,
            )
        for path, image in images.items():
            if not path.exists() or path.stat().st_size < image.nbytes:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(cv2.imencode(".tif", image, [cv2.IMWRITE_TIFF_COMPRESSION, 1])[1].data)
    except OSError as error:
        raise StoreError(
            f"Cannot save images in {data_dir}: {error.strerror}. Free some disk space."
        ) from error
