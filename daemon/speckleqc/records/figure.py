"""One named number of a part. Every output reads the same list of these, and words it the same way."""

from speckleqc.records import Record


class Figure(Record):
    """Lengths are in mm where the recipe has a scale, and otherwise in px."""

    name: str
    """A quantity such as max. For a zone, point or extensometer, its name and a dot come first: seam.max."""
    value: float | None
    """Null if it could not be measured."""
    unit: str
    """Empty for a ratio or a count."""
    limit: float | None = None
    """The upper limit that judged it. Null if none did."""
    min_limit: float | None = None
    """The lower limit that judged it."""
    sigma: float | None = None
    """The standard uncertainty, where it is known."""

    @property
    def judged(self) -> bool:
        return self.limit is not None or self.min_limit is not None

    @property
    def beyond(self) -> bool:
        if self.value is None:
            return False
        over = self.limit is not None and self.value > self.limit
        return over or (self.min_limit is not None and self.value < self.min_limit)

    @property
    def text(self) -> str:
        return "not measured" if self.value is None else value_text(self.value, self.unit)

    @property
    def nearer_limit_text(self) -> str:
        """For a headline, in which the word max could be taken for the figure of that name."""
        limits = [limit for limit in (self.limit, self.min_limit) if limit is not None]
        nearer = min(limits, key=lambda limit: abs(limit - (self.value or 0)), default=None)
        return "" if nearer is None else f"limit {value_text(nearer, self.unit)}"

    @property
    def limits_text(self) -> str:
        bounds = ("min", self.min_limit), ("max", self.limit)
        return ", ".join(
            f"{word} {value_text(limit, self.unit)}" for word, limit in bounds if limit is not None
        )


def rounded(value: float) -> float:
    """To six significant digits, which is well below any uncertainty."""
    return float(f"{value:.6g}") + 0.0


def value_text(value: float, unit: str = "") -> str:
    return f"{float(f'{round(value, 9) + 0.0:.4g}'):g} {unit}".rstrip()  # less is an error of rounding
