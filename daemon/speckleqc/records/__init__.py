"""The messages of a station, and the types that they share. Each is published as JSON just as it stands."""

from datetime import datetime, timezone
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Source = Literal["live", "replay", "simulated"]
Verdict = Literal["PASS", "FAIL", "INVALID"]
Time = Annotated[str, Field(description="UTC, such as 2027-01-04T09:30:00.120Z")]


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        populate_by_name=True,
        defer_build=True,
        use_attribute_docstrings=True,
        json_schema_serialization_defaults_required=True,
    )

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True)


def time_text(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, timezone.utc).isoformat(timespec="milliseconds")[:-6] + "Z"


def unix_s(time: str) -> float:
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


def local_time(unix_s: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(unix_s, timezone.utc).astimezone().strftime(pattern)


def percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{int(1000 * share + 1e-9) / 10:g}%"
