import signal
import threading
import time

import pytest
from support.broker import Broker, free_port, wait_until
from support.linked import Linked, make_field

from speckleqc.publish import connection

both_protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def ids(results):
    return [result["id"] for result in results]


@both_protocols
def test_a_trigger_is_answered_and_a_stop_says_offline(broker, tmp_path, protocol):
    scada = broker.listen()
    with Linked(tmp_path, broker.port, protocol=protocol) as line:
        scada.status()
        assert scada.inspect(part_id="A-17")["part_id"] == "A-17"
        wait_until(lambda: line.backlog() == 0)
        assert line.health.alarms() == {}
    assert broker.listen().status(online=False)["station"] == "line-1"
    assert not line.links[0].alive
    deliveries = {(message.topic.split("/")[-1], message.qos) for message in scada.messages}
    assert deliveries == {(name, 1) for name in ("status", "command", "reply", "result", "summary")}


def test_a_stop_first_sends_what_waits(broker, tmp_path):
    scada = broker.listen()
    with Linked(tmp_path, broker.port) as line:
        scada.status()
        line.produce(50)
    assert ids(scada.results(50)) == list(range(1, 51))


def test_results_wait_for_the_broker_and_the_summary_holds_only_the_newest(broker, tmp_path):
    scada = broker.listen()
    broker.stop()
    with Linked(tmp_path, broker.port) as line:
        line.produce(99)
        line.produce(side=0)
        assert "cannot be reached" in wait_until(lambda: line.alarm("broker"))
        assert line.backlog() == 100
        broker.start()
        assert ids(scada.results(100)) == list(range(1, 101))
        scada.status(lambda status: not status["alarms"] and status["backlog"] == {"json": 0})
    assert set(ids(scada.seen("summary"))) == {100}
    summary = broker.listen().first("summary", bool)
    assert (summary["verdict"], summary["reasons"], summary["max_px"]) == ("INVALID", "camera_fault", None)
    assert (summary["pass_count"], summary["invalid_count"]) == (99, 1)


def test_after_a_restart_the_summary_is_of_the_newest_stored_result(broker, tmp_path):
    with Linked(tmp_path, free_port()) as line:
        line.produce(3)
    scada = broker.listen()
    with Linked(tmp_path, broker.port):
        assert scada.first("summary", bool)["id"] == 3


def test_commands_are_heard_again_after_a_broker_restart_without_persistence(tmp_path):
    with Broker(tmp_path / "broker") as broker, Linked(tmp_path, broker.port):
        broker.listen().status()
        broker.restart()
        scada = broker.listen()
        scada.status()
        assert scada.inspect()["id"] == 1


def test_a_silent_broker_is_noticed_and_results_in_flight_come_again_in_order(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_S", 1)
    scada = broker.listen()
    with Linked(tmp_path, broker.port) as line:
        scada.status()
        broker.process.send_signal(signal.SIGSTOP)
        line.produce(60)
        assert "went silent" in wait_until(lambda: line.alarm("broker"))
        assert line.backlog() == 60
        broker.process.send_signal(signal.SIGCONT)
        assert ids(scada.results(60)) == list(range(1, 61))
        assert line.gaps() == []


def test_an_error_while_connecting_does_not_end_the_link(broker, tmp_path):
    line = Linked(tmp_path, broker.port)
    status, errors = line.status, [RuntimeError("forced")]

    def failing_once():
        if errors:
            raise errors.pop()
        return status()

    line.status = failing_once
    scada = broker.listen()
    with line:
        scada.status()
        assert scada.inspect()["id"] == 1
        assert not errors and line.links[0].alive


def test_a_retained_command_is_ignored_and_logged(broker, tmp_path, caplog):
    scada = broker.listen()
    scada.publish(scada.prefix + "command", '{"command": "reference", "replace": true}', retain=True)
    scada.first("command", bool)
    with Linked(tmp_path, broker.port) as line:
        scada.status()
        scada.inspect()
    assert [command.command for command in line.commands] == ["inspect"]
    assert "retained command" in caplog.text


def test_a_flood_of_good_and_bad_commands_gets_one_reply_each_in_order(broker, tmp_path):
    scada = broker.listen()
    with Linked(tmp_path, broker.port):
        scada.status()
        for n in range(200):
            scada.send("inspect" if n % 2 else "dance", request_id=n)
        scada.results(100)
    scada.status(online=False)
    assert [(r["request_id"], r["ok"]) for r in scada.seen("reply")] == [(n, n % 2 == 1) for n in range(200)]


def test_a_trigger_that_waited_for_a_slow_disk_does_not_look_fresh(broker, tmp_path):
    scada, stuck, freed = broker.listen(), threading.Event(), threading.Event()
    with Linked(tmp_path, broker.port) as line:
        scada.status()
        status = line.status
        line.status = lambda: stuck.set() or (freed.wait() and status())
        wait_until(stuck.is_set)
        scada.send("inspect")
        scada.first("command", bool)
        time.sleep(0.1)  # for the station's copy to arrive too
        freed_s = time.monotonic()
        freed.set()
        scada.result(1)
        assert 0 < line.received_s < freed_s


def test_status_follows_alarms_and_the_recipe_at_once(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("speckleqc.publish.link.STATUS_CHECK_S", 1000)
    scada = broker.listen()
    with Linked(tmp_path, broker.port) as line:
        scada.status()
        line.health.alarm("disk", "Full.")
        scada.status(lambda status: status["alarms"] == [{"code": "disk", "message": "Full."}])
        scada.command("recipe", name="lid")
        scada.status(lambda status: status["recipe"]["name"] == "lid")


def test_a_number_that_is_not_finite_goes_out_as_null(broker, tmp_path):
    field = make_field(2).model_copy(update={"max_px": float("nan"), "dx": [float("inf"), 1, 1, 1]})
    scada = broker.listen()
    with Linked(tmp_path, broker.port) as line:
        line.produce(displacement=field)
        assert scada.result(1)["displacement"]["dx"] == [None, 1, 1, 1]
        assert scada.first("summary", bool)["max_px"] is None


@both_protocols
def test_two_stations_of_one_name_are_reported_until_one_leaves(broker, tmp_path, protocol):
    scada = broker.listen()
    with Linked(tmp_path / "a", broker.port, protocol=protocol) as first:
        instance = scada.status()["instance"]
        with Linked(tmp_path / "b", broker.port, protocol=protocol) as second:
            wait_until(lambda: first.alarm("duplicate_name") and second.alarm("duplicate_name"))
            assert not first.alarm("broker")
        scada.status(lambda status: status["instance"] == instance and not status["alarms"])


def test_a_will_that_comes_late_is_corrected(broker, tmp_path):
    scada = broker.listen()
    with Linked(tmp_path, broker.port):
        scada.status()
        will = '{"online": false, "station": "line-1", "instance": "before-the-power-cut"}'
        scada.publish(scada.prefix + "status", will, retain=True)
        scada.first("status", lambda status: not status["online"])
        assert scada.status()["alarms"] == []
