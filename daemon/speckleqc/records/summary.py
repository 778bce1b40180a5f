"""A result without its field, for dashboards."""

from collections.abc import Mapping

from speckleqc.records import Record, Source, Time, Verdict
from speckleqc.records.figure import Figure
from speckleqc.records.result import Result


class Summary(Record):
    """The newest result, in short. A figure that was not measured is null."""

    id: int
    time: Time
    station: str | None
    part_id: str | None
    source: Source
    recipe: str
    verdict: Verdict
    reasons: str
    """The reason codes, separated by spaces."""
    max_px: float | None
    max_strain: float | None
    valid_share: float | None
    ra_um: float | None
    roughness_class: int | None
    figures: list[Figure]
    tags: dict[str, str]
    pass_count: int
    """Since the daemon started, like the other two counts."""
    fail_count: int
    invalid_count: int
    seal: str = ""
    """Lets the station recognise its own summary. It means nothing to a subscriber."""


def summarise(result: Result, counters: Mapping[str, int], seal: str = "") -> Summary:
    field, grade = result.displacement, result.roughness
    return Summary(
        id=result.id,
        time=result.time,
        station=result.station,
        part_id=result.part_id,
        source=result.source,
        recipe=result.recipe.name,
        verdict=result.verdict,
        reasons=result.reason_codes,
        max_px=field.max_px if field else None,
        max_strain=field.max_strain if field else None,
        valid_share=field.valid_share if field else None,
        ra_um=grade.ra_um if grade else None,
        roughness_class=grade.roughness_class if grade else None,
        figures=result.figures,
        tags=result.tags,
        pass_count=counters.get("pass", 0),
        fail_count=counters.get("fail", 0),
        invalid_count=counters.get("invalid", 0),
        seal=seal,
    )
