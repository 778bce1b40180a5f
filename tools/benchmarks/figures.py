"""What named figures cost a part, and how often and how early the drift alarm is raised."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.report import table, timed
from speckleqc.health import Health
from speckleqc.inspection.displacement_limits import Assessment
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import Recipe
from speckleqc.records.figure import Figure
from speckleqc.records.result import Result, Trigger
from speckleqc.rules.process_alarms import Drift
from speckleqc.store.database import Database
from speckleqc.store.schema import Rows
from speckleqc.synth.line import Defect, make_part
from speckleqc.trends.control_chart import BASELINE_PARTS, Chart

Values = NDArray[np.float64]

LINES, STEADY_PARTS, RAMP_PARTS = 200, 5000, 100
SKEWED: dict[str, Callable[[np.random.Generator, int], Values]] = {
    "Log-normal, sigma 0.3": lambda rng, size: rng.lognormal(0, 0.3, size),
    "Log-normal, sigma 0.6": lambda rng, size: rng.lognormal(0, 0.6, size),
    "Gumbel": lambda rng, size: rng.gumbel(4, 1, size),
    "Exponential": lambda rng, size: rng.exponential(1, size),
}


def report(seed: int) -> Iterator[str]:
    yield table(["Added to a recipe", "Figures", "Added time (ms)"], costs(seed))
    heading = [
        "Figure",
        "Ppk",
        f"Alarms in {STEADY_PARTS:,} steady parts",
        "Ramps seen before 80%",
        "Median level",
    ]
    yield table(heading, charts(seed))
    yield imaged_line(seed)


def costs(seed: int) -> Iterator[list[object]]:
    """Judging a field of 900 cells, and turning its figures into JSON and rows."""
    part, places, limits = make_part(seed, 1500), range(110, 1400, 130), {"limits": {"max_px": 2}}
    additions = {
        "Nothing": {},
        "10 points": {"points": [{"name": f"p{x}", "at_px": [x, x], **limits} for x in places]},
        "10 extensometers": {
            "extensometers": [
                {"name": f"e{x}", "from_px": [x, 90], "to_px": [x, 900], **limits} for x in places
            ]
        },
        "10 zones": {"zones": [{"name": f"z{x}", "box_px": [x, x, 200, 200], **limits} for x in places]},
    }
    plain = None
    for name, keys in additions.items():
        inspector = Inspector(Recipe.model_validate({"name": "r", "displacement": limits | keys}))
        assessed = inspector.assess(inspector.baseline(part.before), part.after)
        result, best_ms = timed(partial(_judged, inspector, assessed), 3)
        plain = plain or (len(result.figures), best_ms)
        yield [name, len(result.figures) - plain[0], f"{best_ms - plain[1]:.2f}"]


def _judged(inspector: Inspector, assessed: Assessment) -> Result:
    again = Assessment(assessed.field, inspector.displacement, assessed.layout)
    result = Findings(again.reasons(), again.figures()).result(_trigger(inspector), inspector.blank_figures)
    Rows.of(result)
    return result


def charts(seed: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(seed)
    for name, draw in SKEWED.items():
        sample = draw(rng, 1_000_000)
        for ppk in (1, 1.33, 2):
            mean, limit = sample.mean(), sample.mean() + 3 * ppk * sample.std()
            rise = np.linspace(0, limit - mean, RAMP_PARTS + 1)[1:]
            alarms, levels = 0, []
            for _ in range(LINES):
                good = [value for value in draw(rng, 3 * BASELINE_PARTS) if value < limit][:BASELINE_PARTS]
                alarms += len(_starts(_drifts(good, draw(rng, STEADY_PARTS), limit)))
                seen = _starts(_drifts(good, draw(rng, RAMP_PARTS) + rise, limit))
                levels.append((mean + rise[seen[0]]) / limit if seen else np.inf)
            early = f"{np.mean(np.less(levels, 0.8)):.1%}"
            yield [name, ppk, f"{alarms / LINES:.2f}", early, f"{np.median(levels):.0%}"]


def _drifts(good: list[float], values: Values, limit: float) -> Iterator[bool]:
    chart = Chart("")
    for value in good:
        chart.learn(value)
    limits = chart.limits(Figure(name="max", value=None, unit="", limit=limit))
    assert limits
    for value in values.tolist():
        chart.watch(value, limits)
        yield chart.drift is not None


def _starts(alarmed: Iterable[bool]) -> list[int]:
    return [int(each) for each in np.flatnonzero(np.diff(np.fromiter(alarmed, int), prepend=0) > 0)]


def imaged_line(seed: int, limit_px: float = 2) -> str:
    """Every part has a surface and a reference of its own, and a blister of log-normal height."""
    limits: dict[str, Any] = {"max_px": limit_px, "max_strain": 0.05}
    inspector = Inspector(Recipe.model_validate({"name": "r", "displacement": {"limits": limits}}))
    rng, health, usual_px = np.random.default_rng(seed), Health(), 0.25 * limit_px
    rise = np.r_[np.zeros(STEADY_PARTS), np.linspace(0, limit_px - usual_px, RAMP_PARTS)]
    alarmed = []
    with tempfile.TemporaryDirectory() as name, closing(Database(Path(name), health)) as database:
        drift = Drift("r", database, health)
        for number, added_px in enumerate(rise):
            height_px = usual_px * rng.lognormal(-0.08, 0.4) + added_px
            part, findings = make_part(seed + number, 200, Defect.BLISTER, height_px), Findings()
            inspector.add_displacement(findings, inspector.baseline(part.before), part.after)
            drift.on_result(findings.result(_trigger(inspector)))
            alarmed.append("drift" in health.alarms())
    starts = _starts(alarmed)
    levels = [f"{(usual_px + rise[each]) / limit_px:.0%}" for each in starts if each >= STEADY_PARTS]
    heading = [f"Alarms in {STEADY_PARTS:,} steady parts, from images", "Level of the ramp at its alarm"]
    return table(heading, [[len(starts) - len(levels), levels[0] if levels else "none"]])


def _trigger(inspector: Inspector) -> Trigger:
    time = "2027-01-04T09:30:00.000Z"
    return Trigger(id=1, time=time, station=None, part_id=None, source="simulated", recipe=inspector.name)
