"""What a host tells an edge node: NCMD and STATE."""

import re

from google.protobuf.message import DecodeError
from pydantic import BaseModel, ConfigDict, ValidationError

from speckleqc.publish.command_parser import MAX_COMMAND_BYTES, command_from, json_pairs, tags_of
from speckleqc.publish.sparkplug.tags import AT_REST, COMMANDS, REBIRTH, RESEND, SET_TAGS, TYPES
from speckleqc.publish.sparkplug.wire import VALUE_FIELD, Payload
from speckleqc.records.commands import Command, Reply


def parse_ncmd(payload: bytes) -> tuple[bool, list[Command | Reply]]:
    """Whether it asks for a rebirth, and its commands. One that cannot be used is the reply that says why."""
    if len(payload) > MAX_COMMAND_BYTES:
        return False, [_refusal(f"The NCMD has {len(payload)} bytes. Send at most {MAX_COMMAND_BYTES}.")]
    try:
        metrics = Payload.FromString(payload).metrics
    except DecodeError:
        return False, [_refusal("The NCMD is not a Sparkplug B payload. Encode it with protobuf.")]
    rebirth, commands = False, list[Command | Reply]()
    for metric in metrics:
        if (name := metric.name) not in AT_REST:
            commands.append(_refusal(f"{name[:60]!a} cannot be written. Write one of {', '.join(AT_REST)}."))
        elif metric.is_null or not metric.HasField(VALUE_FIELD[TYPES[name]]):
            commands.append(_refusal(f"{name} has the wrong type. Write a {TYPES[name].name.title()}."))
        elif not (value := getattr(metric, VALUE_FIELD[TYPES[name]])):
            continue  # a button that is released
        elif name == REBIRTH:
            rebirth = True
        elif name == RESEND:
            commands.append(_resend(value))
        elif name == SET_TAGS:
            commands.append(_tags(value))
        else:
            keys, text_key = COMMANDS[name]
            commands.append(command_from(keys | {text_key: value} if text_key else keys))
    return rebirth, commands


def _resend(text: str | bytes) -> Command | Reply:
    """Protobuf gives bytes for text that is not UTF-8."""
    ids = isinstance(text, str) and re.fullmatch(r"\s*(\d{1,19})(?:\s*(?:\.\.|-)\s*(\d{1,19}))?\s*", text)
    if not ids:
        return _refusal(f"{RESEND} holds no ids. Write a result's id, or a range such as 100..200.")
    first_id, last_id = int(ids[1]), int(ids[2] or ids[1])
    return command_from(COMMANDS[RESEND][0] | {"first_id": first_id, "last_id": last_id})


def _tags(text: str | bytes) -> Command | Reply:
    """A JSON object, or one tag as name=value."""
    if isinstance(text, bytes) or text.lstrip().startswith("{"):
        tags: object = tags_of(json_pairs(text.encode() if isinstance(text, str) else text))
    else:
        name, equals, value = text.partition("=")
        tags = equals and {name: value}
    return command_from(COMMANDS[SET_TAGS][0] | {"tags": tags})


def _refusal(error: str) -> Reply:
    return Reply(ok=False, error=error)


class HostState(BaseModel):
    model_config = ConfigDict(strict=True)

    online: bool
    timestamp: float


def parse_state(payload: bytes) -> HostState | None:
    try:
        return HostState.model_validate_json(payload)
    except ValidationError:
        return None
