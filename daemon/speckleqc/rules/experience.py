"""A reference against those that the station has seen: the part's area and seat, and the window."""

from contextlib import suppress
from dataclasses import replace

from speckleqc.compute.arrays import Flags
from speckleqc.displacement import dirt
from speckleqc.displacement.blocks import BLOCK_PX, cell_corners
from speckleqc.displacement.criteria import DIRTY_SHARE, OTHER_SURFACES
from speckleqc.errors import Refused, StoreError
from speckleqc.health import Health
from speckleqc.images import size_text
from speckleqc.inspection.inspector import Baseline, Inspector, refuse_unpublishable
from speckleqc.records.event import Origin
from speckleqc.store.learned import Learned, UsualPart
from speckleqc.store.references import StoredReference

MAX_HIDDEN_SHARE = 0.1
KEPT_AREAS = 3
NEW_AREA = 'send {"command": "reference", "replace": true, "new_area": true}.'


class Experience:
    def __init__(self, learned: Learned, health: Health) -> None:
        self._learned = learned
        self._health = health

    def baseline(
        self, inspector: Inspector, reference: StoredReference, *, new_area: bool = False
    ) -> Baseline:
        """Raises Refused if the reference shows clearly less than the recipe's usual part."""
        refuse_unpublishable(inspector.displacement, reference.image.shape)
        usual = None if new_area else self._usual(inspector, reference)
        baseline = inspector.seated_baseline(reference.image, usual.seat if usual else None)
        if usual and baseline.tracker.on_part.any():  # or else the light is the likelier cause
            _refuse_hidden(_areas_px(baseline), usual, inspector.layout(reference.image.shape).measured)
        others = self._learned.patterns(_view(reference), but=reference.name.id)[:OTHER_SURFACES]
        if len(others) < OTHER_SURFACES:
            return baseline
        tracker = baseline.tracker
        corners = cell_corners(reference.image.shape, tracker.cell_px, tracker.step_px)
        shared = dirt.shared_pattern(tracker.fingerprint, others, tracker.cell_px, corners)
        return replace(baseline, shared_pattern=shared)

    def learn_area(self, inspector: Inspector, reference: StoredReference, baseline: Baseline) -> None:
        """From a reference that is accepted. Only `learn_anew` lowers the usual area."""
        name, view, areas_px = inspector.name.name, _view(reference), _areas_px(baseline)
        usual = self._usual(inspector, reference)
        other_view = not usual and self._learned.knows(name)
        usual = usual or UsualPart(view, [], baseline.tracker.part.blocks)
        largest = sorted([*usual.areas_px, areas_px])[-KEPT_AREAS:]
        if areas_px not in usual.areas_px and largest != usual.areas_px:
            with suppress(StoreError):  # a full disk has its own alarm, and the next reference teaches again
                self._learned.keep_usual_part(name, replace(usual, areas_px=largest))
        if other_view:
            message = (
                f"Recipe {name!r} starts to learn the new view '{view}', "
                f"with a part of {areas_px[0]:,} square pixels"
            )
            self._health.record("reference", message, recipe=name, view=view, area_px=areas_px[0])

    def learn_pattern(self, reference: StoredReference, baseline: Baseline) -> None:
        with suppress(StoreError):
            self._learned.keep_pattern(_view(reference), reference.name.id, baseline.tracker.fingerprint)

    def learn_anew(
        self, inspector: Inspector, reference: StoredReference, baseline: Baseline, origin: Origin
    ) -> None:
        name, areas_px = inspector.name.name, _areas_px(baseline)
        self._learned.keep_usual_part(
            name, UsualPart(_view(reference), [areas_px], baseline.tracker.part.blocks)
        )
        message = f"Recipe {name!r} now expects a part of {areas_px[0]:,} square pixels"
        self._health.record("reference", message, origin, recipe=name, area_px=areas_px[0])

    def _usual(self, inspector: Inspector, reference: StoredReference) -> UsualPart | None:
        try:
            return self._learned.usual_part(inspector.name.name, _view(reference))
        except Refused as error:
            raise Refused(f"{error} With a whole part in view, {NEW_AREA}") from error

    def report_window(self, baseline: Baseline) -> None:
        if baseline.shared_pattern is None:
            return
        share = dirt.window_share(baseline.shared_pattern, baseline.tracker.on_part)
        if share and share > DIRTY_SHARE:
            self._health.alarm(
                "dirty_window",
                f"Up to {share:.0%} of the pattern is the same on the last references, so it lies in front "
                "of the parts. Clean the window and the lens, then take a new reference.",
            )
        else:
            self._health.clear("dirty_window")


def _view(reference: StoredReference) -> str:
    return f"{reference.geometry}, {size_text(reference.image)}"


def _areas_px(baseline: Baseline) -> list[int]:
    return [baseline.tracker.part.area_px, baseline.tracker.part.unmasked_area_px]


def _refuse_hidden(areas_px: list[int], usual: UsualPart, measured: Flags | None) -> None:
    """A part that only lies further under the recipe's masks is not hidden, so both areas must fall."""
    measured_px, unmasked_px = usual.areas_px[len(usual.areas_px) // 2]  # one larger part does not count
    # The masks may have changed since those areas were learned.
    seen = usual.seat if measured is None else usual.seat & measured[::BLOCK_PX, ::BLOCK_PX]
    measured_px = max(measured_px, int(seen.sum()) * BLOCK_PX**2)
    missing_px = min(measured_px - areas_px[0], unmasked_px - areas_px[1])
    if (share := missing_px / max(areas_px[0] + missing_px, 1)) > MAX_HIDDEN_SHARE:
        raise Refused(
            f"The reference shows {share:.0%} less of the part than this recipe's earlier ones. Look for "
            f"something that hides it, and check the light. If the part is now smaller, {NEW_AREA}"
        )
