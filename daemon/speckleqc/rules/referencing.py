"""When a reference may be taken, and when it may be used."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from speckleqc.displacement.field import Status
from speckleqc.errors import InputError, Refused, SpeckleError
from speckleqc.health import Health
from speckleqc.images import Image, size_text
from speckleqc.inspection.inspector import Baseline, Findings, Inspector
from speckleqc.inspection.trust import causes_text, coarse_text, no_part
from speckleqc.records.event import STATION, Origin
from speckleqc.records.reasons import Doubt, Reason
from speckleqc.rules.carrying import Carrying
from speckleqc.rules.experience import Experience
from speckleqc.rules.reference_record import ReferenceRecord
from speckleqc.store.database import Database
from speckleqc.store.learned import Learned
from speckleqc.store.references import DamagedReference, NoRoom, References, StoredReference
from speckleqc.store.references.chains import Chains

if TYPE_CHECKING:
    from speckleqc.tracker import Tracker

MIN_TRACKABLE_SHARE = 0.5
RETAKE = 'Send {"command": "reference", "replace": true} with the surface at rest.'


class Unusable(SpeckleError):
    def __init__(self, code: Doubt, message: str) -> None:
        super().__init__(message)
        self.reason = Reason(code=code, message=message)


@dataclass(frozen=True)
class Prepared:
    inspector: Inspector
    part_id: str | None
    reference: StoredReference
    baseline: Baseline
    carrying: Carrying | None = None  # for an incremental reference

    def add_displacement(self, findings: Findings, image: Image) -> None:
        if self.carrying:
            self.carrying.add_displacement(findings, image)
        else:
            self.inspector.add_displacement(findings, self.baseline, image)


class Referencing:
    """`part_id` is None for a standing reference."""

    def __init__(self, references: References, database: Database, geometry: str, health: Health) -> None:
        self._references = references
        self._record = ReferenceRecord(database, health)
        self._experience = Experience(Learned(database.data_dir), health)
        self._chains = Chains(database.data_dir)
        self._geometry = geometry
        self._health = health
        self._latest: Prepared | None = None

    def change_geometry(self, geometry: str) -> None:
        self._geometry = geometry

    def refuse_if_taken(self, inspector: Inspector, part_id: str | None) -> None:
        """A part id is free again once its reference has expired; a standing reference never is."""
        with suppress(Unusable):
            reference = self._load(inspector, part_id)
            if part_id is None or not _expired(reference, inspector):
                taken = reference.name.time
                raise Refused(f'A reference was taken at {taken}. Add "replace": true to replace it.')

    def takes_first_frame(self, inspector: Inspector) -> bool:
        """Only if the recipe has never had a reference: a later frame may show a deformed surface."""
        if not inspector.displacement.first_frame_is_reference or self._ever_taken(inspector):
            return False
        try:
            self.prepared(inspector, None)
        except Unusable as error:
            return error.reason.code == "no_reference"
        return False

    def take(
        self,
        inspector: Inspector,
        part_id: str | None,
        image: Image,
        origin: Origin = STATION,
        *,
        new_area: bool = False,
    ) -> StoredReference:
        """Raises a SpeckleError, and then keeps the old reference."""
        reference = StoredReference.of(image, self._geometry)
        baseline = self._experience.baseline(inspector, reference, new_area=new_area)
        _refuse_untrackable(baseline.tracker)
        if new_area:  # first, as nothing may fail once the old reference is gone
            self._experience.learn_anew(inspector, reference, baseline, origin)
        self._save(inspector, part_id, reference, origin)
        self._experience.learn_pattern(reference, baseline)
        self._use(Prepared(inspector, part_id, reference, baseline))
        return reference

    def prepared(self, inspector: Inspector, part_id: str | None, image: Image | None = None) -> Prepared:
        """The reference that `image` is measured from. Raises Unusable."""
        try:
            latest = self._latest
            if not latest or latest.inspector is not inspector or latest.part_id != part_id:
                latest = self._use(self._prepare(inspector, part_id))
            self._vet(latest, image)
            if inspector.displacement.incremental and not latest.carrying:
                latest = self._latest = replace(latest, carrying=self._carrying(latest))
        except Unusable as error:
            if part_id is None and (error.reason.code != "no_reference" or self._ever_taken(inspector)):
                self._health.alarm("reference", str(error))
            raise
        if part_id is None:
            self._health.clear("reference")
        else:
            self._references.mark_used(inspector.name.name, part_id)
        return latest

    def _save(
        self, inspector: Inspector, part_id: str | None, reference: StoredReference, origin: Origin
    ) -> None:
        recipe, old = inspector.name.name, None
        with suppress(DamagedReference, OSError):
            old = self._references.load(recipe, part_id)
        if old:
            self._record.keep(old)
        try:
            self._references.save(recipe, part_id, reference)
        except NoRoom as error:
            self._health.alarm("references_full", str(error))
            raise
        self._health.clear("references_full")
        self._record.taken(recipe, part_id, reference.name, old.name if old else None, origin)

    def _prepare(self, inspector: Inspector, part_id: str | None) -> Prepared:
        reference = self._load(inspector, part_id)
        try:
            return Prepared(inspector, part_id, reference, self._experience.baseline(inspector, reference))
        except Refused as error:
            raise Unusable("reference_mismatch", str(error)) from error
        except InputError as error:  # the recipe's masks or cells no longer fit it
            raise Unusable("reference_mismatch", f"{error} Or: {RETAKE}") from error

    def _carrying(self, zero: Prepared) -> Carrying:
        try:
            return Carrying(self._chains, self._health, zero.inspector, zero.reference.name, zero.baseline)
        except Refused as error:
            raise Unusable("reference_mismatch", f"{error} Or: {RETAKE}") from error

    def _load(self, inspector: Inspector, part_id: str | None) -> StoredReference:
        try:
            reference = self._references.load(inspector.name.name, part_id)
        except (DamagedReference, Refused, OSError) as error:
            if part_id is None:
                self._record.lost(inspector.name.name)
            self._health.alarm("reference_damaged", f"{error} Check the disk; a restart clears this alarm.")
            raise Unusable("reference_damaged", f"{error} {RETAKE}") from error
        if not reference:
            whose = f"Recipe '{inspector.name.name}'" if part_id is None else f"Part '{part_id}'"
            raise Unusable("no_reference", f"{whose} has no reference. Send a reference command first.")
        return reference

    def _vet(self, prepared: Prepared, image: Image | None) -> None:
        reference = prepared.reference
        if _expired(reference, prepared.inspector):
            raise Unusable(
                "reference_expired", f"The reference of {reference.name.time} has expired. {RETAKE}"
            )
        if reference.geometry != self._geometry:
            change = f"The reference is from camera '{reference.geometry}', not '{self._geometry}'."
            raise Unusable("reference_mismatch", f"{change} {RETAKE}")
        if image is not None and image.shape != reference.image.shape:
            change = f"The frame is {size_text(image)}, but its reference is {size_text(reference.image)}."
            raise Unusable("reference_mismatch", f"{change} Restore the camera's region. Or: {RETAKE}")

    def _use(self, prepared: Prepared) -> Prepared:
        self._latest = prepared
        if prepared.part_id is None:
            self._record.in_use(prepared.inspector.name.name, prepared.reference.name)
            self._health.clear("reference")
        if prepared.reference.geometry == self._geometry:
            self._experience.learn_area(prepared.inspector, prepared.reference, prepared.baseline)
        self._experience.report_window(prepared.baseline)
        if needed_cell_px := prepared.baseline.tracker.needed_cell_px:
            self._health.alarm("coarse_speckle", coarse_text(needed_cell_px))
        else:
            self._health.clear("coarse_speckle")
        return prepared

    def _ever_taken(self, inspector: Inspector) -> bool:
        return self._record.ever_taken(inspector.name.name)


def _expired(reference: StoredReference, inspector: Inspector) -> bool:
    return reference.taken.age_s > inspector.displacement.reference_lifetime_s


def _refuse_untrackable(tracker: "Tracker") -> None:
    if not tracker.on_part.any():
        raise Refused(no_part(tracker.reference_status).message)
    status = tracker.reference_status[tracker.on_part]
    if (share := np.mean(status == Status.VALID)) < MIN_TRACKABLE_SHARE:
        raise Refused(
            f"Only {share:.0%} of the part can be tracked, so it was not kept as the reference. "
            f"{causes_text(status[status != Status.VALID])}"
        )
