from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speckleqc.health import Health
from speckleqc.records.commands import Reply
from speckleqc.triggers.handshake import Cause, Handshake, Verdict

PART, RECIPE, REFERENCE, TRIGGER = 1, 2, 3, 4


class Station:
    """Answers commands at once, and parts when told to."""

    def __init__(self):
        self.number, self.names = 1, {1: "carton", 2: "box"}
        self.commands, self.waiting = [], []
        self.handshake = Handshake(self.submit, self, lambda: True, Health())

    def submit(self, command):
        self.commands.append(command)
        inspects = command.command == "inspect"
        if inspects:
            self.waiting.append(len(self.commands))
        reply = Future()
        reply.set_result(Reply(ok=True, id=len(self.commands) if inspects else None))
        return reply

    def finish(self, verdict="PASS"):
        self.handshake.on_result(SimpleNamespace(id=self.waiting.pop(0), verdict=verdict, reasons=[]))

    def write(self, address, *values):
        self.handshake.write(address, values)
        return self.handshake.answer()


@pytest.fixture
def station():
    station = Station()
    assert station.write(TRIGGER, 0).ready
    return station


def test_one_cycle(station):
    answer = station.write(0, 1, 2, 0, 0, 7)
    assert answer[:5] == (0, 1, 7, 0, Verdict.NONE)
    assert station.commands[0].part_id == "65538"
    station.finish()
    assert station.write(0, 1, 2, 0, 0, 7)[:10] == (0, 0, 7, 1, Verdict.PASS, Cause.NONE, 0, 1, 1, 2)
    assert station.write(TRIGGER, 0)[:10] == (1, *[0] * 9)
    assert len(station.commands) == 1


def test_a_trigger_held_over_a_restart_photographs_nothing():
    station = Station()
    assert not station.handshake.answer().ready
    answer = station.write(TRIGGER, 7)
    assert (answer.verdict, answer.cause, station.commands) == (Verdict.INVALID, Cause.OUT_OF_STEP, [])


@pytest.mark.parametrize("change", ["part", "connection"])
def test_a_pass_is_withdrawn_if_the_trigger_stays_set_for_what_may_be_another_part(station, change):
    station.write(TRIGGER, 1)
    station.finish()
    if change == "part":
        answer = station.write(PART, 99)
    else:
        station.handshake.on_connection()
        assert station.handshake.answer().verdict == Verdict.PASS
        answer = station.write(TRIGGER, 1)
    assert (answer.verdict, answer.cause) == (Verdict.INVALID, Cause.OUT_OF_STEP)


def test_an_overrun_is_counted_and_gets_its_own_verdict(station):
    station.write(TRIGGER, 1)
    assert not station.write(TRIGGER, 0).ready
    assert station.write(TRIGGER, 1).overruns == 1
    station.finish("PASS")
    assert not station.handshake.answer().result_valid
    station.finish("FAIL")
    assert station.handshake.answer().verdict == Verdict.FAIL


def test_recipe_and_reference_go_with_the_trigger(station):
    assert station.write(RECIPE, 2, 2, 1).verdict == Verdict.REFERENCE_TAKEN
    assert (station.commands[0].name, station.commands[1].replace) == ("box", True)
    assert station.write(RECIPE, 9, 0, 2).cause == station.write(RECIPE, 0, 3, 3).cause == Cause.REFUSED
    assert len(station.commands) == 2


WRITES = st.integers(0, 4).flatmap(
    lambda at: st.tuples(st.just(at), st.lists(st.integers(0, 3), min_size=1, max_size=5 - at))
)


@settings(max_examples=300)
@given(st.lists(WRITES | st.sampled_from(["finish", "connect"]), max_size=30))
def test_whatever_is_written_a_pass_is_of_the_newest_trigger_and_part(steps):
    station = Station()
    for step in [(TRIGGER, [0]), *steps]:
        if step == "connect":
            station.handshake.on_connection()
        elif step != "finish":
            station.write(step[0], *step[1])
        elif station.waiting:
            station.finish()
        answer, request = station.handshake.answer(), station.handshake.request
        assert answer.acknowledge == request.trigger
        if answer.verdict == Verdict.PASS:
            assert answer.result_id_low == len(station.commands)
            assert int(station.commands[-1].part_id or 0) == request.part_high << 16 | request.part_low
