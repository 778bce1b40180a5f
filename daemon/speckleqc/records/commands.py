"""What a station can be told, and its answer."""

from concurrent.futures import Future
from typing import Annotated, Literal, Protocol

from pydantic import ConfigDict, Field

from speckleqc.records import Record
from speckleqc.records.event import STATION, Origin
from speckleqc.records.tags import TagChanges

Name = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
RequestId = Annotated[str, Field(max_length=200)] | Annotated[int, Field(strict=True)] | None
ResultId = Annotated[int, Field(strict=True, ge=1, lt=2**63)]


class Request(Record):
    model_config = ConfigDict(extra="forbid")

    request_id: RequestId = None
    """The same command with the same request_id acts once."""


class Inspect(Request):
    command: Literal["inspect"]
    part_id: Name | None = None
    tags: TagChanges = Field(default_factory=dict)
    """For this part alone. They are added to the station's tags, and replace those of the same name."""


class SetTags(Request):
    """Tag every part from now on. Other tags stay, and an empty value takes one away."""

    command: Literal["tags"]
    tags: TagChanges


class ResetBaseline(Request):
    """Learn the chosen recipe's baseline for drift anew, from its next good parts."""

    command: Literal["baseline"]


class Check(Request):
    """Read the recipe's check specimen, which lies under the microscope. It gives an event, and no result."""

    command: Literal["check"]


class TakeReference(Request):
    command: Literal["reference"]
    part_id: Name | None = None
    replace: Annotated[bool, Field(strict=True)] = False
    new_area: Annotated[bool, Field(strict=True)] = False
    """Accept the area of part in this frame as the recipe's usual one."""


class SelectRecipe(Request):
    command: Literal["recipe"]
    name: Name


class Resend(Request):
    """Publish stored results again."""

    command: Literal["resend"]
    first_id: ResultId
    last_id: ResultId | None = None
    """Included in the range. By default, only the result with first_id is sent."""
    format: Literal["json", "sparkplug"] = "json"


Command = Inspect | TakeReference | SelectRecipe | SetTags | ResetBaseline | Check | Resend


class Reply(Record):
    request_id: RequestId = None
    ok: bool
    error: str | None = None
    id: int | None = None
    """The id of the result that will follow."""


class RepeatReply(Reply):
    """The answer to a command that was carried out before, and was not carried out again."""

    repeat: Literal[True] = True


class IdRange(Record):
    first_id: int
    last_id: int


class ResendReply(Reply):
    queued: int
    """How many results will be published again."""
    missing: list[IdRange]
    """The ids in the range that have no stored result: the first 100 runs of them."""


class Submit(Protocol):
    def __call__(
        self, command: Command, received_s: float | None = None, /, *, origin: Origin = STATION
    ) -> Future[Reply]:
        """From any thread; never raises. `received_s` is on the monotonic clock, and by default now."""
