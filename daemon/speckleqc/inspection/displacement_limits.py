"""A displacement field against a recipe's limits: the whole part, and each zone, point and extensometer."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from speckleqc.compute.arrays import Doubles, Flags
from speckleqc.displacement.blocks import BLOCK_PX
from speckleqc.displacement.criteria import MIN_VALID_SHARE
from speckleqc.displacement.field import EdgeCell, Field, Status
from speckleqc.inspection import guard
from speckleqc.inspection.areas import Layout, Region, largest_patch, largest_patch_cells
from speckleqc.inspection.edges import highest_strain, with_edge_cells
from speckleqc.inspection.figures import Bound, Plan, Reading
from speckleqc.inspection.guard import Band
from speckleqc.inspection.points import Interpolator
from speckleqc.inspection.trust import doubts, fixed_pattern_doubts, no_part, spot_doubts
from speckleqc.recipe import DisplacementLimits, DisplacementRecipe
from speckleqc.records.figure import Figure, rounded, value_text
from speckleqc.records.reasons import Reason

STRAIN_WAYS = 8  # the principal strain is the largest of the strains in about so many directions


class Assessment:
    def __init__(self, field: Field, recipe: DisplacementRecipe, layout: Layout) -> None:
        self.field = field
        self.layout = layout
        self._recipe = recipe
        self._plans = layout.plans
        self._part = field.on_part
        self._lost = self._part & ~field.valid & (field.status != Status.OUT_OF_VIEW)
        self._areas = {None: (layout.whole, recipe.limits)} | {
            zone.name: (layout.zones[zone.name], zone.limits) for zone in recipe.zones
        }
        self._unfitted = recipe.remove_rigid_motion and field.rigid is None
        self._judged = field.without_rigid() if recipe.remove_rigid_motion else field
        self._length_px = np.hypot(self._judged.dx, self._judged.dy) + (np.nan if self._unfitted else 0)
        self._edge_cells = [] if self._unfitted else self._judged.edge_cells
        self._strain = np.abs(field.strain.principal)

        self.max_px = _largest(self._length_px)
        self.max_strain = _largest(self._strain)
        self.valid_share = float(field.valid[self._part].mean()) if self._part.any() else None

    def figures(self, **frame: float | None) -> list[Figure]:
        """`frame` gives the figures of the image itself, which the field does not hold."""
        known = {name: Reading.exact(value) for name, value in frame.items() if value is not None}
        return [
            plan.figure(self._reading(plan) or known.get(plan.name), judged=self._recipe.judge)
            for plan in self._plans
        ]

    def reasons(self) -> list[Reason]:
        field = self.field
        if not self._part.any():
            return [no_part(field.status)]
        found = []
        if self._unfitted:
            message = "Too few cells move as one to fit the rigid motion."
            found.append(Reason(code="no_rigid_motion", message=message))
        for plan in self._plans:
            bound, reading = plan.bound, self._reading(plan)
            if bound and reading and reading.band.high * bound.factor > bound.limit:
                found.append(self._over(plan, bound, reading))
        for zone, (region, limits) in self._areas.items():
            failed = self._lost
            if limits.max_strain is not None:
                failed = failed | (field.valid & np.isnan(self._strain))
            area = region.cells & self._part
            if (zone is None or limits) and (area.any() or not self._edge_in(region)):
                found += doubts(field, failed, area, self._recipe.trust, zone)
        found += [*spot_doubts(field, self._recipe), *fixed_pattern_doubts(field)]
        explained = {reason.zone for reason in found if reason.figure is None}
        return found + [
            _unmeasured(plan)
            for plan in self._plans
            if plan.bounds and not self._reading(plan) and not explained & {None, plan.owner}
        ]

    def limited(self) -> Iterator[tuple[str | None, str, Band, float]]:
        """The owner, key, reading and limit of each limit that is set and could be measured."""
        for plan in self._plans:
            if reading := self._reading(plan):
                band = reading.band._replace(value=abs(reading.band.value))
                for bound in plan.bounds:
                    yield plan.owner, bound.key, band.times(bound.factor), bound.limit

    def _reading(self, plan: Plan) -> Reading | None:
        return self._readings[plan.owner].get(plan.quantity_name)

    @cached_property
    def _readings(self) -> dict[str | None, dict[str, Reading | None]]:
        """By owner and quantity."""
        found = {name: self._of_area(*area) for name, area in self._areas.items()}
        if self.valid_share is not None:
            found[None]["valid_share"] = Reading.exact(self.valid_share)
        if (valid := self.field.valid).any():
            found[None]["correlation"] = Reading.exact(float(self.field.quality[valid].mean()))
        if (rigid := self.field.rigid) and rigid.scale_change is not None:
            found[None]["scale_change"] = Reading.exact(rigid.scale_change)
        interpolator, places = Interpolator(self._judged), self.layout.places
        for point in self._recipe.points:
            found[point.name] = {} if self._unfitted else {**interpolator.point(*places[point.name])}
        for line in self._recipe.extensometers:
            found[line.name] = {**interpolator.extensometer(*places[line.name])}
        return found

    def _of_area(self, region: Region, limits: DisplacementLimits) -> dict[str, Reading | None]:
        field, area, edge = self.field, region.cells & self._part, self._edge_in(region)
        strain = (each[area] for each in (self._strain, field.strain_sigma, field.x, field.y))
        found = {"max": self._longest(region, edge), "strain": _peak(*strain, ways=STRAIN_WAYS)}
        if limits.max_strain is not None:
            found["strain"] = _reaching(found["strain"], highest_strain(self._judged, edge))
        if found["max"] and (moving_px := self._moving_px(limits)):
            margins = 0, guard.fail_sigmas(int(area.sum()) + len(edge)), -guard.PASS_SIGMAS
            patches = Band(*(self._moving_cells(area, edge, moving_px, margin) for margin in margins))
            found["moving"] = Reading(patches.times(field.cell_share))
        if (self.valid_share or 0) >= MIN_VALID_SHARE and (area.any() or edge):
            if area.any():
                found["lost"] = Reading.exact(largest_patch(area & self._lost) * field.cell_share)
            found |= self._spots(region)
        return found

    def _edge_in(self, region: Region) -> list[EdgeCell]:
        return [cell for cell in self._edge_cells if region.holds_edge_cell(cell)]

    def _moving_cells(self, area: Flags, edge: list[EdgeCell], moving_px: float, sigmas: float) -> int:
        cells = area & (self._length_px - sigmas * self.field.sigma > moving_px)
        edge = [cell for cell in edge if math.hypot(cell.dx, cell.dy) - sigmas * cell.sigma > moving_px]
        return largest_patch(with_edge_cells(self.field, cells, edge))

    def _spots(self, region: Region) -> dict[str, Reading | None]:
        if self.field.smallest_spot_px is None and not self.field.spots:
            return {}
        largest = Reading.exact(0)
        if spots := [spot for spot in self.field.spots if region.touches(spot)]:
            x, y, size_px, *_ = max(spots, key=lambda spot: spot.size_px)
            largest = Reading(Band(size_px, size_px - BLOCK_PX, size_px + BLOCK_PX), at_px=(x, y))
        # A long spot may reach into an area that its middle is far from.
        possible_px = [spot.size_px + BLOCK_PX for spot in self.field.spots if region.may_touch(spot)]
        return {"spot": _reaching(largest, max(possible_px, default=0)), "spots": Reading.exact(len(spots))}

    def _moving_px(self, limits: DisplacementLimits) -> float | None:
        return limits.moving_px or (limits.moving_mm and limits.moving_mm / (self._recipe.mm_per_px or 1))

    def _longest(self, region: Region, edge: list[EdgeCell]) -> Reading | None:
        field = self.field
        columns = [each[region.cells] for each in (self._length_px, field.sigma, field.x, field.y)]
        if edge:
            more = [(math.hypot(cell.dx, cell.dy), cell.sigma, cell.x, cell.y) for cell in edge]
            columns = list(np.hstack([columns, np.transpose(more)]))
        return _reaching(_peak(*columns), float(np.fmax.reduce(self._summits_px[region.cells], initial=0)))

    @cached_property
    def _summits_px(self) -> Doubles:
        field = self.field
        summits_px = guard.summits(self._length_px, field.sigma, round(field.cell_px / field.step_px))
        return np.fmax(summits_px, self._length_px + field.peak_px)

    def _cells_over(self, plan: Plan, limit: float) -> Flags:
        """The cells that an area's figure is over its limit in, or may be."""
        if plan.owner not in self._areas or plan.quantity_name == "spot":
            return np.zeros_like(self._part)
        region, limits = self._areas[plan.owner]
        area, field = region.cells & self._part, self.field
        if plan.quantity_name == "lost":
            return largest_patch_cells(area & self._lost)
        values, sigma = self._length_px, field.sigma
        if plan.quantity_name == "strain":
            values, sigma = self._strain, field.strain_sigma
        if plan.quantity_name == "moving":
            return largest_patch_cells(area & (values > (self._moving_px(limits) or 0)))
        over = area & (values > limit)
        return over if over.any() else area & (values + guard.PASS_SIGMAS * sigma > limit)

    def _over(self, plan: Plan, bound: Bound, reading: Reading) -> Reason:
        """A breach if the reading is surely over the limit, and a doubt if it only may be."""
        (value, low, high), unit = reading.band.times(plan.factor), plan.unit
        broken = reading.band.low * bound.factor > bound.limit
        limit = value_text(rounded(bound.limit / bound.factor * plan.factor), unit)
        limit += " each way" if plan.quantity.signed else ""
        found = f"{plan.quantity.words} of {value_text(rounded(value), unit)} {plan.place}"
        message = f"{found} is over the limit of {limit}."
        if not broken:
            message = (
                f"{found} is too close to the limit of {limit} to tell: it may be {value_text(max(low, 0))} "
                f"to {value_text(high, unit)}. Larger cells and more light make the measurement finer."
            )
        cells, at_px = self._cells_over(plan, bound.limit / bound.factor), reading.at_px
        if not at_px and cells.any():
            at_px = self.field.x[cells].mean(), self.field.y[cells].mean()
        return Reason(
            code=(broken and plan.quantity.code) or "uncertain",
            message=message,
            zone=plan.owner,
            value=rounded(reading.band.value * bound.factor),
            limit=bound.limit,
            unit=bound.unit or None,
            figure=plan.name,
            at_px=at_px and (round(at_px[0], 1), round(at_px[1], 1)),
            cells=np.flatnonzero(cells).tolist(),
        )


def _largest(values: Doubles) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.max()) if known.size else None


def _peak(values: Doubles, sigma: Doubles, x: Doubles, y: Doubles, *, ways: int = 1) -> Reading | None:
    if not (found := guard.largest(values, sigma, ways)):
        return None
    band, cell = found
    return Reading(band, sigma.item(cell), (x.item(cell), y.item(cell)))


def _reaching(reading: Reading | None, high: float) -> Reading | None:
    """With a band that goes up at least so far."""
    return reading and reading._replace(band=Band(*reading.band[:2], max(reading.band.high, high)))


def _unmeasured(plan: Plan) -> Reason:
    message = (
        f"{plan.quantity.words} {plan.place} could not be measured, so it cannot pass its limit. "
        "Check that the cells there are on the part, and have vectors."
    )
    return Reason(code="unmeasured", message=message, zone=plan.owner, figure=plan.name)
