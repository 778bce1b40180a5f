"""Verdicts on 1,000 simulated parts, half of them defective and half of each kind loosely fixtured."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

import numpy as np
from tqdm import tqdm

from benchmarks.report import table
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import Recipe
from speckleqc.records import Verdict
from speckleqc.records.reasons import verdict_of
from speckleqc.synth.line import Defect, make_part

PARTS = 1000
SIZE_PX = 1000
LIMITS_PX = (2.0, 0.5)  # a good part drifts by up to 0.3 px


class Trial(NamedTuple):
    seed: int
    defect: Defect | None
    loose: bool
    limit_px: float

    def verdict(self, size_px: int = SIZE_PX) -> Verdict:
        """A blister or slip is 1.5 times the limit, the least that counts as a defect here."""
        section = {"remove_rigid_motion": self.loose, "limits": {"max_px": self.limit_px}}
        inspector = Inspector(Recipe.model_validate({"name": "trial", "displacement": section}))
        part, findings = (
            make_part(self.seed, size_px, self.defect, 1.5 * self.limit_px, self.loose),
            Findings(),
        )
        inspector.add_displacement(findings, inspector.baseline(part.before), part.after)
        return verdict_of(findings.reasons)


def trials(seed: int, count: int) -> list[Trial]:
    defects = [*Defect, *[None] * len(Defect)]
    kinds = [(defect, loose, limit) for limit in LIMITS_PX for loose in (False, True) for defect in defects]
    seeds = np.random.default_rng(seed).integers(2**32, size=count).tolist()
    return [Trial(each, *kinds[number % len(kinds)]) for number, each in enumerate(seeds)]


def report(seed: int) -> Iterator[str]:
    counts: defaultdict[tuple[str, bool], Counter[Verdict]] = defaultdict(Counter)
    for trial in tqdm(trials(seed, PARTS), unit="part", leave=False, disable=None):
        verdict = trial.verdict()
        counts[trial.defect.value.replace("_", " ") if trial.defect else "good", trial.loose][verdict] += 1
        if (verdict == "PASS") != (trial.defect is None):
            yield f"Wrongly {verdict}: {trial}"
    rows = (
        [
            name,
            "loose" if loose else "firm",
            found.total(),
            *(found[verdict] for verdict in get_args(Verdict)),
        ]
        for (name, loose), found in sorted(counts.items(), key=lambda item: (item[0][0] != "good", item[0]))
    )
    yield table(["Part", "Fixture", "Parts", *get_args(Verdict)], rows)
