"""An incremental reference: when to carry it forward, and to which frame.

A frame that matches weakly is kept as a spare. It becomes the reference only when a later frame matches it
better than the old one, so a fault in one frame never enters the chain. A frame with a new spot or lost cell
is used only when the match is about to fail, and its spots and lost cells then stay in every result,
unless a later frame shows, against the reference from before the flaw, that they have gone.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from speckleqc.displacement.checks.spots import MAX_SPOTS
from speckleqc.displacement.criteria import MIN_VALID_SHARE, RECOVERED
from speckleqc.displacement.field import Field, Status
from speckleqc.displacement.rigid import Points
from speckleqc.displacement.series.chain import Chain, Fallback, Sighting, Spare
from speckleqc.displacement.series.chain_link import ChainLink, is_hidden, touch
from speckleqc.displacement.series.stains import StainFinder
from speckleqc.images import Image
from speckleqc.inspection.inspector import Baseline, Findings, Inspector
from speckleqc.inspection.peaks import with_peaks
from speckleqc.inspection.trust import fixed_pattern_doubts
from speckleqc.records.reasons import Reason
from speckleqc.records.result import CarriedReference

# Weakness is one less the correlation, plus twice the strain, each in the worst tenth of the cells.
# A motion that nears the end of the search adds to it.
WEAK, FAILING = 0.06, 0.2
CHANGE = 0.02  # a smaller difference of weakness may be noise
EASY_DEGREES = 10
GROWTH = 1.3  # a failing match that grows no weaker than this is put down to the light or the focus
FLICKER = 1.25  # the number of cells that one shadow costs varies by this factor
BLURRED = 1.5  # times the reference's speckle size
FINER = 0.8  # of the uncertainty
SURELY_SEEN = 1.1  # times the smallest spot that a match would show
GONE_SHARE = 0.1  # a reference with fewer valid cells shows a surface that no longer exists


@dataclass(frozen=True)
class _Match:
    step: Field  # from a reference to the frame
    total: Field  # from the zero to the frame
    link: ChainLink  # that the frame would make
    reach_px: int

    @cached_property
    def weakness(self) -> float:
        if not (valid := self.step.valid).any():
            return 1.0
        strain = np.nan_to_num(np.abs(self.step.strain.principal[valid]))
        weakness = float(np.quantile(1 - self.step.quality[valid], 0.9) + 2 * np.quantile(strain, 0.9))
        if not (rigid := self.step.rigid):
            return weakness
        reached = max(math.hypot(rigid.dx_px, rigid.dy_px) / self.reach_px, abs(rigid.degrees) / EASY_DEGREES)
        return weakness + min(max(reached - 0.4, 0), 0.3)


class Follower:
    """Measures one surface's frames, in their order, from the `zero`. `chain` is replaced when it changes."""

    def __init__(self, inspector: Inspector, zero: Baseline, chain: Chain | None = None) -> None:
        self._inspector, self._zero = inspector, zero
        measured = zero.layout.measured
        self._hidden = None if measured is None else ~measured
        self._trackable = np.count_nonzero(
            zero.tracker.reference_status[zero.tracker.on_part] == Status.VALID
        )
        masked = np.equal(zero.tracker.reference_status, Status.MASKED)
        self.chain = (chain or Chain()).with_links(lambda link: link.masked(masked, self._hidden))
        tracker = zero.tracker
        self._stains = StainFinder(tracker.reference, tracker.speckle_px, tracker.part.blocks, self._hidden)
        self._baselines: dict[str, Baseline] = {}  # by the id of a link's image

    def add_displacement(self, findings: Findings, image: Image) -> None:
        match = self._match(self.chain.link, image)
        match = self._fall_back(match, image) or self._carry(match, image) or match
        match = self._with_sightings(match)
        self._keep_spare(match)
        self._forget_baselines()
        link = self.chain.link
        findings.carried = CarriedReference(id=link.id, carries=self.chain.carries) if link else None
        total = with_peaks(match.total, None, self._zero.recipe) if link else match.total
        self._inspector.add_displacement(findings, self._zero, image, total)
        if link and self._inspector.displacement.judge:
            codes = {reason.code for reason in findings.reasons}
            findings.reasons += [each for each in _doubts(match) if each.code not in codes]

    @cached_property
    def _edge_places(self) -> Points:
        tracker = self._zero.tracker
        return np.array(
            [complex(cell.x, cell.y) for cell in tracker.measure(tracker.reference).edge_cells], complex
        )

    def _match(self, link: ChainLink | None, image: Image) -> _Match:
        step, reach_px = self._baseline(link).measure(image), self._inspector.displacement.reach_px
        if not link:
            return _Match(step, step, ChainLink.first(image, step, self._edge_places, self._hidden), reach_px)
        following, quality = link.then(image, step, self._hidden)
        total = replace(
            following.field(quality),
            part=self._zero.tracker.part,
            needed_cell_px=step.needed_cell_px,
            smeared=step.smeared,
            window_share=step.window_share,
        )
        return _Match(step, total, following, reach_px)

    def _fall_back(self, match: _Match, image: Image) -> _Match | None:
        """Go back to the reference from before a flaw if this frame is free of it, and give that match."""
        if not (fallback := self.chain.fallback) or not (link := self.chain.link):
            return None
        trial = self._match(fallback.link, image)
        # Cells that were distrusted for a still layer have matched, so their surface is not gone.
        if _valid_share(trial.step) < GONE_SHARE and _enough(match) and not trial.step.layered:
            self.chain = replace(self.chain, fallback=None)
        seen_px = SURELY_SEEN * (trial.step.smallest_spot_px or np.inf)
        stains = self._stains.find(trial.link, RECOVERED) if link.spots else []  # no match shows these
        unseen = [
            spot
            for spot in link.spots
            if (spot.size_px < seen_px and trial.weakness >= FAILING)
            or any(touch(spot, each) for each in stains)
        ]
        offered = trial.link.with_known(unseen).without_spotted()
        flaws = _flaws(offered)
        if not _enough(trial) or flaws > _flaws(link):
            return None
        finer = not link.spots and offered.typical_sigma < FINER * match.link.typical_sigma
        if flaws == _flaws(link) and not finer and offered.followed <= link.followed:
            return None
        earlier = fallback.link
        if unseen := [spot for spot in unseen if not earlier or spot not in earlier.spots]:
            # A weak match must not drop a real spot.
            earlier = (earlier or trial.link).with_known(unseen)
        self.chain = Chain(earlier, self.chain.carries + 1, sightings=self.chain.sightings)
        return self._match(earlier, image) if unseen else trial

    def _carry(self, match: _Match, image: Image) -> _Match | None:
        """Make the spare the reference if that serves this frame better, and give the match with it."""
        if not (spare := self.chain.spare):
            return None
        # The match with a fixed pattern is poor, but it does not go on falling.
        last_resort = self._last_resort(spare)
        steady = FLICKER * spare.link.failed + 1 if last_resort else spare.link.failed
        losing = match.link.failed > steady and not spare.suspect
        losing &= not (last_resort and match.step.layered)  # such cells are distrusted, and not lost
        if not losing and (last_resort or match.weakness < _clearly_weaker(spare)):
            return None
        speckle_px, before_px = (
            self._baseline(each).tracker.speckle_px for each in (spare.link, self.chain.link)
        )
        if speckle_px > BLURRED * before_px:
            return None
        trial = self._match(spare.link, image)
        if not _enough(trial) or _rank(trial, CHANGE) >= _rank(match):
            return None
        if last_resort and trial.link.failed >= match.link.failed:
            return None
        stains = self._stains.find(spare.link)
        old, link, fallback = (
            self.chain.link,
            spare.link.with_known(stains).without_spotted(),
            self.chain.fallback,
        )
        if self._adds_flaws(link) or spare.weakness >= FAILING:
            growing = fallback and fallback.flawed_carry == self.chain.carries
            fallback = Fallback(fallback.link if fallback and growing else old, self.chain.carries + 1)
        self.chain = Chain(link, self.chain.carries + 1, None, fallback, self.chain.sightings)
        return self._match(link, image) if link.spots else trial

    def _with_sightings(self, match: _Match) -> _Match:
        """As a match weakens, it stops showing small spots. They must not slip into the reference then."""
        known = self.chain.link.spots if self.chain.link else ()
        seen, smallest_px = match.link.spots, match.step.smallest_spot_px or math.inf
        kept, missed = [], []
        for sighting in self.chain.sightings:
            spot, then_px = sighting
            if is_hidden(spot, self._hidden):
                continue
            if any(touch(spot, other) for other in seen):
                kept += [] if any(touch(spot, other) for other in known) else [sighting]
            elif smallest_px > max(then_px, spot.size_px / SURELY_SEEN):
                missed.append(sighting)
        new = [
            spot for spot in seen if spot not in known and not any(touch(spot, each.spot) for each in kept)
        ]
        sightings = (*missed, *kept, *(Sighting(spot, smallest_px) for spot in new))[:MAX_SPOTS]
        if sightings != self.chain.sightings:
            self.chain = replace(self.chain, sightings=sightings)
        if not missed:
            return match
        link = match.link.with_known([each.spot for each in missed])
        return replace(match, link=link, total=replace(match.total, spots=link.spots))

    def _keep_spare(self, match: _Match) -> None:
        spare, weakness = self.chain.spare, match.weakness
        flawed = self._adds_flaws(match.link)
        if not _enough(match) or (weakness < WEAK and not flawed):
            return
        new = Spare(match.link, weakness, suspect=any(fixed_pattern_doubts(match.step)))
        if spare and self._last_resort(spare):
            wanted = not self._last_resort(new) or new.link.failed != spare.link.failed
        elif spare:
            wanted = not self._last_resort(new) and not spare.weakness - CHANGE < weakness < _clearly_weaker(
                spare
            )
        if not spare or wanted:
            self.chain = replace(self.chain, spare=new)

    def _adds_flaws(self, later: ChainLink) -> bool:
        if not (link := self.chain.link):
            return bool(later.spots or later.failed or later.followed < self._trackable)
        spots, spots_before = ((list(each.spots), each.spots_changed) for each in (later, link))
        return spots != spots_before or later.failed > link.failed or later.followed < link.followed

    def _last_resort(self, spare: Spare) -> bool:
        """Such a spare becomes the reference only to save cells that would be lost otherwise."""
        return spare.weakness < FAILING and self._adds_flaws(spare.link)

    def _baseline(self, link: ChainLink | None) -> Baseline:
        if link and link.id not in self._baselines:
            self._baselines[link.id] = self._prepared(link)
        return self._baselines[link.id] if link else self._zero

    def _forget_baselines(self) -> None:
        wanted = {link.id for link in self.chain.links}
        self._baselines = {name: each for name, each in self._baselines.items() if name in wanted}

    def _prepared(self, link: ChainLink) -> Baseline:
        """A mask may hide a clamp, which stays, or a label, which moves. So it is applied in both places."""
        hidden = self._hidden
        mask = None if hidden is None else ~(hidden | link.moved(hidden))
        return replace(self._zero, tracker=self._inspector.tracker(link.image, mask, link.step_px))


def _valid_share(step: Field) -> float:
    in_view = step.on_part & (step.status != Status.OUT_OF_VIEW)
    return float(step.valid.sum() / max(in_view.sum(), 1))


def _enough(match: _Match) -> bool:
    return bool(match.total.valid.any()) and _valid_share(match.step) >= MIN_VALID_SHARE


def _clearly_weaker(spare: Spare) -> float:
    return GROWTH * spare.weakness if spare.weakness >= FAILING else spare.weakness + CHANGE


def _flaws(link: ChainLink | None) -> tuple[int, int]:
    return (link.failed, len(link.spots)) if link else (0, 0)


def _rank(match: _Match, handicap: float = 0) -> tuple[int, int, float]:
    """Lower is better."""
    return *_flaws(match.link), match.weakness + handicap


def _doubts(match: _Match) -> list[Reason]:
    doubts = list(fixed_pattern_doubts(match.step))
    if match.link.spots_changed:
        message = "A spot has changed since the reference was carried past it, so its size is not known."
        doubts.append(Reason(code="changed_spot", message=message))
    return doubts
