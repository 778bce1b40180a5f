"""Writes a bundle whole or not at all."""

import os
import shutil
from pathlib import Path

from speckleqc.errors import InputError
from speckleqc.inference.bundle import MANIFEST_FILE, MODEL_FILE, manifest_text, read_bundle, read_fields
from speckleqc.training.task import Report

CARD_FILE = "card.md"
FIGURE_FILE = "card.png"


def check_destination(out: Path, kind: str) -> None:
    """Refuse to replace anything but an empty folder or a bundle of this kind."""
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"--out {out} is a file. A bundle is a folder: give a new name.")
    names = {path.name for path in out.iterdir()}
    if others := names - {MANIFEST_FILE, MODEL_FILE, CARD_FILE, FIGURE_FILE}:
        raise InputError(f"--out {out} holds {min(others)}, which is no part of a bundle. Give a new folder.")
    if names and read_fields(out).get("kind") != kind:
        raise InputError(f"--out {out} holds another kind of model than {kind}. Give a new folder.")


def write_bundle(out: Path, work: Path, model: bytes, report: Report) -> None:
    """Build the bundle in `work`, read it back as the daemon would, and only then move it to `out`."""
    staged, previous = work / "bundle", work / "previous"
    staged.mkdir(exist_ok=True)
    (staged / MODEL_FILE).write_bytes(model)
    (staged / MANIFEST_FILE).write_text(manifest_text(report.manifest, model), encoding="utf-8")
    (staged / CARD_FILE).write_text(report.card, encoding="utf-8")
    report.figure.savefig(staged / FIGURE_FILE, dpi=90, metadata={"Software": None})
    for path in staged.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    read_bundle(staged, type(report.manifest))
    check_destination(out, report.manifest.kind)
    if out.exists():
        shutil.rmtree(previous, ignore_errors=True)
        out.rename(previous)
    staged.rename(out)
