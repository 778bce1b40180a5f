"""The two forms of the `status` topic."""

from typing import Annotated, Literal

from pydantic import Field

from speckleqc.records import Record
from speckleqc.records.status import StationStatus

Instance = Annotated[str, Field(description="New at each start of the daemon.")]


class Online(StationStatus):
    instance: Instance


class Offline(Record):
    """Sent at a clean stop, and by the broker when the station vanishes."""

    online: Literal[False] = False
    station: str
    instance: Instance
