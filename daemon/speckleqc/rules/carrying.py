"""An incremental reference at a station: its chain is kept on disk, and each carry is put on record."""

from speckleqc.displacement.series.chain import Chain
from speckleqc.errors import Refused, StoreError
from speckleqc.health import Health
from speckleqc.images import Image
from speckleqc.inspection.following import Follower
from speckleqc.inspection.inspector import Baseline, Findings, Inspector
from speckleqc.records.event import STATION
from speckleqc.records.result import ReferenceName
from speckleqc.store.references import DamagedReference
from speckleqc.store.references.chains import Chains


class Carrying:
    """Every link of a chain is measured from the zero, so an older chain, or none, is never a wrong one."""

    def __init__(
        self, chains: Chains, health: Health, inspector: Inspector, zero: ReferenceName, baseline: Baseline
    ) -> None:
        """Raises Refused if the stored chain cannot be continued."""
        self._chains, self._health, self._zero = chains, health, zero
        self._recipe = inspector.name.name
        chain, tracker = self._load(), baseline.tracker
        grids = {(link.cell_px, link.step_px) for link in chain.links} - {(tracker.cell_px, tracker.step_px)}
        for cell_px, step_px in grids:
            if chain.link:
                raise Refused(
                    f"The reference was carried forward with cell_px {cell_px} and step_px {step_px}, "
                    "and other cells cannot be traced back to the zero. Restore these in the recipe."
                )
            chain = Chain(carries=chain.carries)
        measured = baseline.layout.measured
        if any(link.lacks(None if measured is None else ~measured) for link in chain.links):
            if chain.link:
                raise Refused(
                    "The reference was carried forward with a larger mask, and what lay under that cannot be "
                    "traced back to the zero. Restore the mask in the recipe."
                )
            chain = Chain(carries=chain.carries)
        self._follower = Follower(inspector, baseline, chain)
        self._saved = self._follower.chain

    def add_displacement(self, findings: Findings, image: Image) -> None:
        """The event comes before the file, and both before the result, so no carry escapes the record."""
        before = self._follower.chain
        self._follower.add_displacement(findings, image)
        chain = self._follower.chain
        if chain.carries != before.carries:
            frame_id = chain.link.id if chain.link else self._zero.id
            message = f"Recipe {self._recipe!r} carries its reference {self._zero.id} to the frame {frame_id}"
            details = {"recipe": self._recipe, "reference": self._zero.id, "carried": frame_id}
            self._health.record("reference", message, STATION, carries=chain.carries, **details)
        if chain is not self._saved:
            try:
                self._chains.save(self._recipe, self._zero, chain)
            except StoreError as error:
                self._health.alarm("reference_unsaved", f"{error} A restart now may lose the surface.")
            else:
                self._saved = chain
                self._health.clear("reference_unsaved")

    def _load(self) -> Chain:
        try:
            return self._chains.load(self._recipe, self._zero)
        except DamagedReference as error:
            message = f"{error} Frames are measured from the zero itself again."
            self._health.alarm("reference_damaged", f"{message} Check the disk; a restart clears this alarm.")
            return Chain()
        except OSError as error:
            raise Refused(f"Cannot read the carried reference: {error.strerror}. Check the disk.") from error
