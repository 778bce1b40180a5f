import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.plc import ToldStation

from speckleqc.triggers.handshake import Client, Handshake
from speckleqc.triggers.registers import Cause, Verdict

PART, RECIPE, REFERENCE, TRIGGER = 1, 2, 3, 4


@pytest.fixture
def station():
    station = ToldStation()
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
    station = ToldStation()
    assert not station.read().ready
    answer = station.write(TRIGGER, 7)
    assert (answer.verdict, answer.cause, station.commands) == (Verdict.INVALID, Cause.OUT_OF_STEP, [])


@pytest.mark.parametrize("change", ["part", "connection"])
def test_a_pass_is_withdrawn_if_the_trigger_stays_set_for_what_may_be_another_part(station, change):
    station.write(TRIGGER, 1)
    station.finish()
    if change == "part":
        answer = station.write(PART, 99)
    else:
        station.client = Client("plc")
        assert station.read().verdict == Verdict.PASS
        answer = station.write(TRIGGER, 1)
    assert (answer.verdict, answer.cause) == (Verdict.INVALID, Cause.OUT_OF_STEP)


def test_an_overrun_is_counted_and_gets_its_own_verdict(station):
    station.write(TRIGGER, 1)
    assert not station.write(TRIGGER, 0).ready
    assert station.write(TRIGGER, 1).overruns == 1
    station.finish("PASS")
    assert not station.read().result_valid
    station.finish("FAIL")
    assert station.read().verdict == Verdict.FAIL


def test_recipe_and_reference_go_with_the_trigger(station):
    assert station.write(RECIPE, 2, 2, 1).verdict == Verdict.REFERENCE_TAKEN
    assert (station.commands[0].name, station.commands[1].replace) == ("box", True)
    assert station.write(RECIPE, 9, 0, 2).cause == station.write(RECIPE, 0, 3, 3).cause == Cause.REFUSED
    assert len(station.commands) == 2


def test_a_part_is_timed_from_before_its_change_of_recipe(station):
    station.write(0, 0, 17, 2, 0, 1)
    assert station.received_s <= station.submitted_s[0] and len(station.submitted_s) == 2


def test_a_trigger_that_is_held_while_another_client_clears_it_photographs_nothing(station):
    station.write(TRIGGER, 7)
    station.finish("FAIL")
    station.handshake.write(Client("other"), TRIGGER, [0])
    assert station.write(TRIGGER, 7).cause == Cause.OUT_OF_STEP and len(station.commands) == 1


def test_a_trigger_is_refused_if_another_client_changed_its_recipe_first(station):
    station.write(RECIPE, 2)
    station.handshake.write(Client("other"), RECIPE, [1])
    assert station.write(TRIGGER, 7).cause == Cause.OUT_OF_STEP and station.commands == []


def test_a_part_that_was_judged_under_another_recipe_than_the_plc_named_does_not_pass(station):
    def submit(command, received_s, *, origin):
        station.number = 2  # as a command from another interface does, just before this one
        return station.submit(command, received_s, origin=origin)

    station.handshake = Handshake(submit, station, lambda: True, station.health)
    station.write(TRIGGER, 0)
    station.write(RECIPE, 1, 0, 7)
    station.finish("PASS")
    assert station.read()[4:6] == (Verdict.INVALID, Cause.OUT_OF_STEP)


def test_a_client_that_only_reads_disturbs_nothing(station):
    station.write(TRIGGER, 7)
    station.finish()
    assert (
        station.handshake.answer(Client("panel")).verdict == station.write(TRIGGER, 7).verdict == Verdict.PASS
    )


def test_a_refused_trigger_leaves_the_recipe_as_it_was(station):
    assert station.write(RECIPE, 2, 3, 1).cause == Cause.REFUSED and station.commands == []


@pytest.mark.parametrize("recipe", [0, 2])
def test_an_error_in_the_station_is_invalid_and_logged_and_the_next_part_is_taken(station, recipe, caplog):
    station.error = RuntimeError("forced")
    assert station.write(RECIPE, recipe, 0, 1)[4:6] == (Verdict.INVALID, Cause.REFUSED)
    assert "forced" in caplog.text and station.write(TRIGGER, 0).ready


WRITES = st.integers(0, 4).flatmap(
    lambda at: st.tuples(st.just(at), st.lists(st.integers(0, 3), min_size=1, max_size=5 - at))
)


@settings(max_examples=300)
@given(st.lists(WRITES | st.sampled_from(["finish", "connect"]), max_size=30))
def test_whatever_is_written_a_pass_is_of_the_newest_trigger_and_part(steps):
    station = ToldStation()
    for step in [(TRIGGER, [0]), *steps]:
        if step == "connect":
            station.client = Client("plc")
        elif step != "finish":
            station.write(step[0], *step[1])
        elif station.waiting:
            station.finish()
        answer, request = station.read(), station.handshake.request
        assert answer.acknowledge == request.trigger
        if answer.verdict == Verdict.PASS:
            assert answer.result_id_low == len(station.commands)
            assert int(station.commands[-1].part_id or 0) == request.part_high << 16 | request.part_low


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 2) | st.just("finish")), max_size=30))
def test_whatever_two_clients_write_neither_reads_a_pass_of_the_other_for_its_trigger(steps):
    station, clients, triggered = ToldStation(), [Client("0"), Client("1")], [0, 0]
    station.write(TRIGGER, 0)
    for number, step in steps:
        if step != "finish":
            station.handshake.write(clients[number], TRIGGER, [step])
            triggered[number] = step
        elif station.waiting:
            station.finish()
        for client, trigger in zip(clients, triggered, strict=True):
            answer = station.handshake.answer(client)
            if trigger and answer.verdict == Verdict.PASS:
                assert station.origins[answer.result_id_low - 1].user == client.address
