"""The chain of each incremental reference: one file beside its zero, replaced whole."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from speckleqc.displacement.field import Spot
from speckleqc.displacement.series.chain import Chain, Fallback, Sighting, Spare
from speckleqc.displacement.series.chain_link import ChainLink
from speckleqc.errors import Refused, StoreError
from speckleqc.records.result import ReferenceName
from speckleqc.store.folder import REFERENCES, replacing, set_aside
from speckleqc.store.references import DamagedReference, file_name

VERSION = 1


class Chains:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir

    def load(self, recipe: str, zero: ReferenceName) -> Chain:
        """Empty if the stored chain began at another zero. Raises DamagedReference, Refused or OSError."""
        if not (path := self._path(recipe)).exists():
            return Chain()
        content = io.BytesIO(path.read_bytes())
        try:
            with np.load(content) as file:  # the zip file's checksums show any damage
                about = json.loads(str(file["about"]))
                if about["version"] <= VERSION:
                    return _chain(about, file) if about["zero"] == zero.model_dump() else Chain()
        except Exception as error:  # a garbled zip or array header can raise almost anything
            folder = set_aside(self._data_dir, path)
            raise DamagedReference(f"The carried reference was damaged, and is now in {folder}.") from error
        raise Refused(f"{path} has the newer format {about['version']}. Upgrade speckleqc, or move it.")

    def save(self, recipe: str, zero: ReferenceName, chain: Chain) -> None:
        about: dict[str, Any] = {"version": VERSION, "zero": zero.model_dump(), "carries": chain.carries}
        about["sightings"] = chain.sightings
        arrays: dict[str, Any] = {}
        spare, fallback = chain.spare, chain.fallback
        links = {"link": chain.link, "spare": spare and spare.link, "fallback": fallback and fallback.link}
        for name, link in links.items():
            if link:
                values = {key: getattr(link, key) for key in link.__dataclass_fields__}
                about[name] = {key: each for key, each in values.items() if not isinstance(each, np.ndarray)}
                arrays |= {f"{name}.{key}": values[key] for key in values.keys() - about[name].keys()}
        if spare:
            about |= {"weakness": spare.weakness, "suspect": spare.suspect}
        if fallback:
            about["flawed_carry"] = fallback.flawed_carry
        try:
            with replacing(self._path(recipe)) as file:
                np.savez(file, about=json.dumps(about), **arrays)
        except OSError as error:
            raise StoreError(
                f"Cannot save the carried reference: {error.strerror}. Free some disk space."
            ) from error

    def _path(self, recipe: str) -> Path:
        return self._data_dir / REFERENCES / file_name(recipe) / "standing.chain"


def _chain(about: dict[str, Any], file: Any) -> Chain:
    def link(name: str) -> ChainLink | None:
        if name not in about:
            return None
        arrays = {key.partition(".")[2]: file[key] for key in file.files if key.startswith(f"{name}.")}
        return ChainLink(**about[name] | arrays | {"spots": [Spot(*spot) for spot in about[name]["spots"]]})

    spare = link("spare")
    return Chain(
        link("link"),
        about["carries"],
        Spare(spare, about["weakness"], about["suspect"]) if spare else None,
        Fallback(link("fallback"), about["flawed_carry"]) if "flawed_carry" in about else None,
        tuple(Sighting(Spot(*spot), smallest_px) for spot, smallest_px in about["sightings"]),
    )
