import json
from concurrent.futures import Future

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.broker import strict_json, wait_until

from speckleqc.publish import command_parser
from speckleqc.publish.command_parser import Desk, parse_command
from speckleqc.records.commands import Inspect, Reply
from speckleqc.records.event import STATION


@pytest.mark.parametrize(
    "payload",
    [
        b'{"command": "inspect", "part_id": "17.10"}',
        b'{"Command": " INSPECT ", "Part_ID": "17.10"}\r\n',
        b'{"command": "inspect", "part_id": 17.10, "request_id": null}',
        '{"command": "inspect", "part_id": "17.10"}'.encode("utf-8-sig"),
        '{"command": "inspect", "part_id": "17.10"}'.encode("utf-16"),
        b'{"command": "inspect", "part_id": "17.10"}\0\0\0',
    ],
)
def test_a_command_as_people_and_plcs_write_it(payload):
    assert parse_command(payload) == Inspect(command="inspect", part_id="17.10")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('"command": "dance"', "Use one of inspect, reference, recipe"),
        ('"command": ["inspect"]', "Use one of"),
        ('"command": "inspect", "partid": "A"', "'partid' is not a key of inspect"),
        ('"command": "inspect", "part_id": "A", "PART_ID": "B"', "repeats a key"),
        ('"command": "inspect", "part_id": ""', "1 to 200 characters"),
        ('"command": "inspect", "part_id": {"a": 1}', "1 to 200 characters"),
        ('"command": "inspect", "part_id": true', "1 to 200 characters"),
        ('"command": "inspect", "part_id": NaN', "1 to 200 characters"),
        ('"command": "inspect", "part_id": "\\ud800"', "1 to 200 characters"),
        ('"command": "reference", "replace": "no"', "true or false"),
        ('"command": "recipe"', "'name' is missing"),
        ('"command": "resend"', "'first_id' is missing"),
        ('"command": "resend", "first_id": 1, "last_id": 2.5', "a whole number"),
    ],
)
def test_a_bad_command_gets_its_request_id_the_cause_and_the_cure(keys, cause):
    reply = parse_command(f'{{"request_id": 7, {keys}}}'.encode())
    assert (reply.request_id, reply.ok) == (7, False) and cause in reply.error


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"", "JSON object"),
        (b"inspect", "JSON object"),
        (b"\xff\xfe\xfd", "JSON object"),
        (b'[["command", "inspect"]]', "JSON object"),
        (b"[" * 8000, "JSON object"),
        (b" " * 10_000_000, "at most 8192"),
        (b'{"command": "inspect", "request_id": [1]}', "whole number"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_an_unreadable_command_gets_an_error(payload, cause):
    reply = parse_command(payload)
    assert reply.request_id is None and cause in reply.error


ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=5)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ANY_TEXT, st.lists, max_leaves=3
)


@given(
    st.sampled_from(list(command_parser.KINDS)),
    st.dictionaries(st.sampled_from([*command_parser.RULES, "command"]) | ANY_TEXT, ANY_JSON, max_size=3),
)
def test_any_json_gives_something_that_can_be_stored_or_sent(name, keys):
    assert strict_json(parse_command(json.dumps({"command": name} | keys).encode()).to_json())


def test_past_the_limit_a_command_is_refused_at_once(monkeypatch):
    monkeypatch.setattr(command_parser, "MAX_WAITING", 3)
    held = Future()
    desk = Desk(lambda command, received_s, origin: held, lambda: None)
    for number in range(4):
        desk.take(Inspect(command="inspect", request_id=number), 1.0, STATION)
    assert [(reply.request_id, reply.ok) for reply in desk.replies] == [(3, False)]
    held.set_result(Reply(ok=True))
    wait_until(lambda: len(desk.replies) == 4)
    desk.close()


def test_every_key_of_every_command_has_a_rule_to_quote():
    assert {key for kind in command_parser.KINDS.values() for key in kind.model_fields} == {
        "command",
        *command_parser.RULES,
    }


@pytest.mark.parametrize("fault", ["at once", "later", "cancelled"])
def test_a_command_that_the_station_fails_on_gets_an_error_and_a_log_line(fault, caplog):
    def submit(command, received_s, origin):
        if fault == "at once":
            raise RuntimeError("forced")
        reply = Future()
        reply.cancel() if fault == "cancelled" else reply.set_exception(RuntimeError("forced"))
        return reply

    desk = Desk(submit, lambda: None)
    desk.take(Inspect(command="inspect", request_id=7), 1.0, STATION)
    reply = wait_until(lambda: desk.replies and desk.replies.pop())
    assert (reply.request_id, reply.ok) == (7, False) and "'inspect' failed" in caplog.text
    wait_until(lambda: desk.idle)
    desk.close()
