"""Commands from the broker: read, handed to the station in order, and answered once each."""

import json
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from speckleqc.records.commands import (
    Check,
    Command,
    Inspect,
    Reply,
    Request,
    Resend,
    ResetBaseline,
    SelectRecipe,
    SetTags,
    Submit,
    TakeReference,
)
from speckleqc.records.event import Origin
from speckleqc.records.tags import TAG_RULE
from speckleqc.triggers.submitting import submit_safely

MAX_COMMAND_BYTES = 8192
MAX_WAITING = 10_000
EXAMPLE = '{"command": "inspect", "part_id": "A-17"}'
KINDS: dict[str, type[Command]] = {
    "inspect": Inspect,
    "reference": TakeReference,
    "recipe": SelectRecipe,
    "tags": SetTags,
    "baseline": ResetBaseline,
    "check": Check,
    "resend": Resend,
}
RULES = {
    "request_id": "text of up to 200 characters, or a whole number",
    "part_id": "text of 1 to 200 characters",
    "name": "a recipe's name",
    "replace": "true or false, without quotes",
    "new_area": "true or false, without quotes",
    "first_id": "a result's id: a whole number from 1, without quotes",
    "last_id": "a result's id: a whole number from 1, without quotes",
    "tags": TAG_RULE,
    "format": "json or sparkplug",
}


def parse_command(payload: bytes) -> Command | Reply:
    """The command, or the reply that says what is wrong with it."""
    if len(payload) > MAX_COMMAND_BYTES:
        return _refusal({}, f"The command has {len(payload)} bytes. Send at most {MAX_COMMAND_BYTES}.")
    pairs = json_pairs(payload)
    if not isinstance(pairs, tuple):
        return _refusal({}, f"The command is not a JSON object. Send one such as {EXAMPLE}.")
    keys = {key.strip().lower(): value for key, value in pairs}
    if len(keys) < len(pairs):
        return _refusal(keys, "The command repeats a key. Give each once.")
    if "tags" in keys:
        keys["tags"] = tags_of(keys["tags"])
    return command_from(keys)


def json_pairs(payload: bytes) -> Any:
    """JSON whose objects are tuples of pairs, which shows repeated keys. None if it is not JSON."""
    try:
        text = payload.decode(json.detect_encoding(payload)).rstrip("\0")  # a PLC pads its strings
        # A part id such as 17.10 keeps its text, and NaN becomes a list, which no key takes.
        return json.loads(text, object_pairs_hook=tuple, parse_float=str, parse_constant=list)
    except (ValueError, RecursionError):
        return None


def tags_of(pairs: Any) -> dict[str, Any] | None:
    return dict(pairs) if isinstance(pairs, tuple) and len(dict(pairs)) == len(pairs) else None


def command_from(keys: dict[str, Any]) -> Command | Reply:
    name = keys.get("command")
    name = name.strip().lower() if isinstance(name, str) else ""
    if name not in KINDS:
        return _refusal(keys, f"'command' is missing or unknown. Use one of {', '.join(KINDS)}.")
    known = KINDS[name].model_fields
    if unknown := [key for key in keys if key not in known]:
        return _refusal(keys, f"{unknown[0][:60]!a} is not a key of {name}. Use {', '.join(known)}.")
    try:
        return KINDS[name].model_validate(keys | {"command": name})
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        return _refusal(keys, f"'{key}' is {'unusable' if key in keys else 'missing'}. Give {RULES[key]}.")


def _refusal(keys: dict[str, Any], error: str) -> Reply:
    request_id = None
    with suppress(ValidationError):
        request_id = Request(request_id=keys.get("request_id")).request_id
    return Reply(request_id=request_id, ok=False, error=error)


class Desk:
    """Submits on a thread of its own, so that results do not wait while a trigger goes to disk."""

    def __init__(self, submit: Submit, wake: Callable[[], None]) -> None:
        self.replies: deque[Reply] = deque(maxlen=2 * MAX_WAITING)
        self._submit = submit
        self._wake = wake
        self._unanswered: set[object] = set()
        self._worker = ThreadPoolExecutor(1, "commands")

    @property
    def idle(self) -> bool:
        return not self._unanswered and not self.replies

    def take(self, command: Command | Reply, received_s: float, origin: Origin) -> None:
        """A command that could not be read is its own reply, and keeps its place in the line."""
        if len(self._unanswered) >= MAX_WAITING:
            error = f"{MAX_WAITING} commands are waiting already. Send them more slowly."
            self.replies.append(Reply(request_id=command.request_id, ok=False, error=error))
            return
        reply = Future[Reply]()
        self._unanswered.add(reply)
        reply.add_done_callback(self._answer)
        self._worker.submit(self._hand_over, command, received_s, origin, reply)

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _hand_over(
        self, command: Command | Reply, received_s: float, origin: Origin, reply: Future[Reply]
    ) -> None:
        if isinstance(command, Reply):
            reply.set_result(command)
        else:
            submitted = submit_safely(self._submit, command, received_s, origin)
            submitted.add_done_callback(lambda done: reply.set_result(done.result()))

    def _answer(self, reply: Future[Reply]) -> None:
        self.replies.append(reply.result())
        self._unanswered.discard(reply)
        self._wake()
