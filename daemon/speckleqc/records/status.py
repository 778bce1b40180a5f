"""How a station is doing."""

from typing import Literal

from pydantic import Field

from speckleqc.records import Record, Source, Time
from speckleqc.records.figure import Figure
from speckleqc.records.result import RecipeName

GapCause = Literal["unwritable_disk", "damaged_database", "full_outbox", "broker_refusal", "restore"]


class Alarm(Record):
    code: str
    message: str


class Gap(Record):
    """Result ids that subscribers may never receive."""

    first_id: int
    last_id: int
    cause: GapCause


class StationStatus(Record):
    online: Literal[True] = True
    station: str
    time: Time
    source: Source
    ready: bool
    """Triggers are accepted and every camera is open."""
    recipe: RecipeName
    tags: dict[str, str] = Field(default_factory=dict)
    """What every part gets until they are changed."""
    figures: list[Figure] = Field(default_factory=list, exclude=True)  # the recipe's, without values
    last_id: int
    """Of the newest accepted trigger; 0 before the first."""
    alarms: list[Alarm]
    backlog: dict[str, int]
    """Results that wait for the broker, by format."""
    gaps: list[Gap]
    counters: dict[str, int]
    """Since the daemon started."""
    versions: dict[str, str]
