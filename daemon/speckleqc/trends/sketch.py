"""A trend as a small SVG that fills any box. It needs no script, so the live page and the report share it."""

from html import escape

import numpy as np

from speckleqc.records.figure import value_text
from speckleqc.trends.trend import Trend, Values

MAX_POINTS = 900
SIDE = 1000  # of the drawing, which is stretched to its box
# Each verdict has a size or shape of its own, so that none rests on colour.
DOTS = {"PASS": ("#0072b2", 4, "round"), "INVALID": ("#e69f00", 8, "round"), "FAIL": ("#d55e00", 7, "square")}


def sketch(trend: Trend) -> str:
    """The parts lie side by side in their order. A part beyond the scale is drawn at its edge."""
    (bottom, top), thin = trend.scale, trend.thinned(MAX_POINTS)
    x = (np.searchsorted(trend.ids, thin.ids) + 0.5) / len(trend.ids) * SIDE

    def height(values: Values) -> Values:
        return np.asarray(SIDE * ((top - values) / (top - bottom)).clip(0, 1))

    def path(steps: str, colour: str, width: float, more: str = "") -> str:
        look = f'fill="none" stroke="{colour}" stroke-width="{width}" vector-effect="non-scaling-stroke"'
        return f'<path d="{steps}" {look} {more}/>' if steps else ""

    def level(values: Values) -> str:
        """A straight piece for each run of one limit."""
        starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
        edges = [0, *((x[starts[1:]] + x[starts[1:] - 1]) / 2), SIDE]
        pieces = zip(edges, edges[1:], height(values[starts]), strict=False)
        return "".join(f"M{left:.0f} {y:.0f}H{right:.0f}" for left, right, y in pieces if np.isfinite(y))

    def points(values: Values) -> list[str]:
        return [f"{a:.1f} {b:.0f}" for a, b in zip(x, height(values), strict=True) if np.isfinite(b)]

    average = points(thin.average)
    shapes = [
        path(level(thin.control_high) + level(thin.control_low), "#009e73", 1, 'stroke-dasharray="2 3"'),
        path(level(thin.limit) + level(thin.min_limit), "#1d2733", 1.5, 'stroke-dasharray="7 4"'),
    ]
    for verdict, (colour, width, cap) in DOTS.items():
        dots = "".join(
            f"M{each}h.01" for each in points(np.where(thin.verdicts == verdict, thin.values, np.nan))
        )
        shapes.append(path(dots, colour, width, f'class="{verdict}" stroke-linecap="{cap}"'))
    shapes.append(path("M" + "L".join(average) if average else "", "#009e73", 1.5))
    return (
        f'<svg class="sketch" role="img" aria-label="{escape(trend.title)}" width="100%" height="100%" '
        f'overflow="visible"><svg viewBox="0 0 {SIDE} {SIDE}" preserveAspectRatio="none" overflow="visible">'
        f"{''.join(shapes)}</svg>{_labels(trend)}</svg>"
    )


def _labels(trend: Trend) -> str:
    """The newest limits, and the extreme values where no limit is near."""
    (bottom, top), labels = trend.scale, {}
    for word, limits in (("max", trend.limit), ("min", trend.min_limit)):
        for limit in limits[np.isfinite(limits)][-1:]:
            labels[limit] = f"{word} {value_text(limit, trend.unit)}"
    known = trend.values[np.isfinite(trend.values)]
    for value in (known.max(), known.min()) if known.size else ():
        place, arrow = min(max(value, bottom), top), "↑ " if value > top else "↓ " if value < bottom else ""
        if all(abs(place - other) > (top - bottom) / 3 for other in labels):
            labels[place] = arrow + value_text(value)
    return "".join(
        f'<text x="100%" dx="8" y="{(top - value) / (top - bottom):.1%}" dy=".35em">{escape(text)}</text>'
        for value, text in labels.items()
    )
