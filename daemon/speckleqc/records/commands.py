"""What a station can be told, and its answer."""

from concurrent.futures import Future
from typing import Annotated, Literal, Protocol

from pydantic import ConfigDict, Field

from speckleqc.records import Record

Name = Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)]
RequestId = Annotated[str, Field(max_length=200)] | Annotated[int, Field(strict=True)] | None


class Request(Record):
    model_config = ConfigDict(extra="forbid")

    request_id: RequestId = None
    """The same command with the same request_id acts once."""


class Inspect(Request):
    command: Literal["inspect"]
    part_id: Name | None = None


class TakeReference(Request):
    command: Literal["reference"]
    part_id: Name | None = None
    replace: Annotated[bool, Field(strict=True)] = False


class SelectRecipe(Request):
    command: Literal["recipe"]
    name: Name


Command = Inspect | TakeReference | SelectRecipe


class Reply(Record):
    request_id: RequestId = None
    ok: bool
    error: str | None = None
    id: int | None = None
    """The id of the result that will follow."""


class Submit(Protocol):
    def __call__(self, command: Command, received_s: float | None = None, /) -> Future[Reply]:
        """From any thread; never raises. `received_s` is on the monotonic clock, and by default now."""
