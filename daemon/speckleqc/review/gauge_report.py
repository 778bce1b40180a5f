"""A gauge study in words."""

from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from speckleqc.review.gauge import CAPABLE_PPK, ENOUGH_GOOD, ENOUGH_STILL, GOOD_SHARE, USABLE_SHARE, Study


def study_lines(study: Study) -> Iterator[str]:
    place = "" if study.limit.zone is None else f" in zone '{study.limit.zone}'"
    yield f"{study.limit.key}{place}: " + (
        "no limit yet" if study.value is None else f"limit {study.value:g}"
    )
    if study.repeatability is not None:
        yield (
            f"  Still part   {len(study.still)} readings, mean {fmean(study.still):.3g}, "
            f"repeatability {study.repeatability:.2g} (1 sd), noise floor {study.noise_floor:.2g}"
        )
    if (share := study.noise_share) is not None:
        rating = "good" if share <= GOOD_SHARE else "marginal" if share <= USABLE_SHARE else "TOO NOISY"
        yield f"  Gauge        {rating}: noise takes {share:.1%} of the tolerance"
    if len(study.good) > 1:
        yield (
            f"  Good parts   {len(study.good)} readings, mean {fmean(study.good):.3g}, "
            f"sd {stdev(study.good):.2g}, worst {study.worst:.3g}"
        )
        if study.value is not None:
            capable = not study.beyond and (study.ppk is None or study.ppk >= CAPABLE_PPK)
            ppk = "" if study.ppk is None else f"Ppk {study.ppk:.2f}, "
            rating = "capable" if capable else "NOT CAPABLE"
            yield f"  Capability   {rating}: {ppk}{study.beyond} beyond the limit"
    if study.proposal is not None:
        yield f"  Proposed     {study.proposal:g}"


def shortages(found: Sequence[Study]) -> Iterator[str]:
    for section in dict.fromkeys(study.limit.section for study in found):
        own = [study for study in found if study.limit.section == section]
        for what, count, enough in (
            ("a still part", min(len(study.still) for study in own), ENOUGH_STILL),
            ("good parts", min(len(study.good) for study in own), ENOUGH_GOOD),
        ):
            if 0 < count < enough:
                yield f"Only {count} {section} readings of {what}. Take {enough} for firm figures."
