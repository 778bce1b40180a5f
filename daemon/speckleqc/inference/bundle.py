"""A bundle is a folder: an int8 model, its manifest and its card. Reading one needs no heavy import."""

import hashlib
import json
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import ValidationError

from speckleqc.errors import InputError
from speckleqc.settings.section import Section

FORMAT = 2
MODEL_FILE = "model.tflite"
MANIFEST_FILE = "manifest.json"
MAX_FILE_BYTES = 50_000_000
SHIPPED = Path(str(files("speckleqc.models")))
RESTORE = "Copy the whole bundle again, or rebuild it with `speckleqc train`."


class Manifest(Section):
    """What every bundle says of itself. Each kind of model adds its own fields."""

    kind: ClassVar[str]

    name: str
    data: str  # what it was trained on, with credit and licence
    simulated: bool  # trained on simulated images alone
    seed: int
    preprocessing: str
    hyperparameters: dict[str, int | float | str | bool]
    scores: dict[str, float]  # of the int8 file, on data it did not learn from


M = TypeVar("M", bound=Manifest)


@dataclass(frozen=True)
class Bundle(Generic[M]):
    manifest: M
    model: bytes = field(repr=False)
    checksum: str

    @property
    def name(self) -> str:
        """What a result calls this model, such as 'paper@1f0c33ab'."""
        return f"{self.manifest.name}@{self.checksum[:8]}"


def read_bundle(folder: Path | None, schema: type[M]) -> Bundle[M]:
    """Read and verify the bundle in `folder`, or the shipped one of `schema`'s kind if that is None."""
    folder = folder or SHIPPED / schema.kind
    fields = read_fields(folder)
    if fields.get("kind") != schema.kind:
        raise InputError(
            f"The bundle {folder} holds a model of kind {fields.get('kind')!r}, not {schema.kind!r}. "
            f"Give a folder written by `speckleqc train {schema.kind}`."
        )
    checksum = fields.pop("checksum", None)
    if checksum != _checksum(fields):
        raise InputError(f"{folder / MANIFEST_FILE} is damaged or was edited: wrong checksum. {RESTORE}")
    model = _read(folder / MODEL_FILE)
    if fields.pop("model_sha256", None) != hashlib.sha256(model).hexdigest():
        raise InputError(f"{folder / MODEL_FILE} is damaged or of another bundle: wrong checksum. {RESTORE}")
    del fields["format"], fields["kind"]
    try:
        return Bundle(schema.model_validate(fields), model, checksum)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{folder / MANIFEST_FILE}, {key}: {first['msg']}. {RESTORE}") from None


def read_fields(folder: Path) -> dict[str, Any]:
    """The raw manifest, checked only for a format that this version knows."""
    path = folder / MANIFEST_FILE
    try:
        fields: dict[str, Any] = json.loads(_read(path))
        newer = fields["format"] > FORMAT
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError(f"{path} is damaged, or is not a bundle's manifest. {RESTORE}") from None
    if newer:
        raise InputError(
            f"The bundle {folder} has format {fields['format']}, newer than format {FORMAT}, "
            "which this version reads. Upgrade speckleqc."
        )
    return fields


def manifest_text(manifest: Manifest, model: bytes) -> str:
    """The contents of MANIFEST_FILE, a key to a line. The checksum covers the calibration and the model."""
    fields = {"format": FORMAT, "kind": manifest.kind, "model_sha256": hashlib.sha256(model).hexdigest()}
    fields |= manifest.model_dump(mode="json")
    fields = {"checksum": _checksum(fields), **fields}
    return "{\n" + ",\n".join(f'  "{key}": {json.dumps(value)}' for key, value in fields.items()) + "\n}\n"


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over {MAX_FILE_BYTES // 10**6} MB, too large for a bundle. {RESTORE}"
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. A model bundle is a folder that holds "
            f"{MANIFEST_FILE} and {MODEL_FILE}; check the path."
        ) from None
