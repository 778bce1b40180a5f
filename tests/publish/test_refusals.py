"""A broker that will not take what the station sends."""

import signal
import time

import pytest
from support.broker import Broker, wait_until
from support.linked import Linked
from support.sparkplug import Host, values

from speckleqc.publish.sparkplug import receipts, tags
from speckleqc.service.doctor.broker import check_broker

PLANT = {"group": "plant"}
ALL = "topic readwrite #\n"
LIMITS = ["message_size_limit 8000", "max_packet_size 8000"]


@pytest.fixture
def ruled(tmp_path):
    """A broker whose access rules `ruled.set_rules(text)` changes."""
    rules = tmp_path / "rules"
    rules.write_text(ALL)
    with Broker(tmp_path / "broker", f"allow_anonymous true\nacl_file {rules}") as broker:

        def set_rules(text):
            reloads = broker.log().count("Reloading config")
            rules.write_text(text)
            broker.reload()
            wait_until(lambda: broker.log().count("Reloading config") > reloads)

        broker.set_rules = set_rules
        yield broker


def test_a_wrong_access_rule_raises_an_alarm_and_loses_nothing(ruled, tmp_path):
    scada, host = ruled.listen(), Host(ruled.listen())
    with Linked(tmp_path, ruled.port, sparkplug=PLANT) as line:
        scada.result(line.produce())
        host.nth("NBIRTH")
        ruled.set_rules(ALL + "topic deny speckleqc/+/result\n")
        line.produce(50)
        status = scada.status(lambda status: status["alarms"] and status["backlog"]["json"] == 50)
        assert "Not authorized" in status["alarms"][0]["message"]
        host.data("Result/Id", 51)  # the other format is not held up
        time.sleep(0.3)  # several more refusals
        ruled.set_rules(ALL)
        assert [result["id"] for result in scada.results(51)] == list(range(1, 52))
        scada.status(lambda status: not status["alarms"] and not status["gaps"])


def test_a_refused_summary_or_reply_raises_an_alarm_and_holds_up_no_result(ruled, tmp_path):
    ruled.set_rules(ALL + "topic deny speckleqc/+/summary\ntopic deny speckleqc/+/reply\n")
    scada = ruled.listen()
    with Linked(tmp_path, ruled.port):
        scada.status()
        scada.send("inspect")
        scada.result(1)
        scada.status(
            lambda status: {a["code"] for a in status["alarms"]} == {"summary_refused", "reply_refused"}
        )


@pytest.mark.parametrize(("limit", "protocol"), [(LIMITS[0], "5"), (LIMITS[1], "5"), (LIMITS[1], "3.1.1")])
def test_a_result_over_the_size_limit_becomes_a_gap_and_the_rest_arrive_in_order(tmp_path, limit, protocol):
    with Broker(tmp_path / "broker", f"allow_anonymous true\n{limit}") as broker:
        scada = broker.listen()
        line = Linked(tmp_path, broker.port, protocol=protocol)
        for side in (2, 2, 30, 2, 30, 30, 2):
            line.produce(side=side)
        with line:
            assert [result["id"] for result in scada.results(4)] == [1, 2, 4, 7]
            status = scada.status(lambda status: status["backlog"] == {"json": 0})
        assert line.gaps() == [(3, 3, "broker_refusal"), (5, 6, "broker_refusal")]
        assert len(status["gaps"]) == 2 and status["alarms"][0]["code"] == "result_refused"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_status_over_the_size_limit_holds_up_no_result(tmp_path, protocol):
    with Broker(tmp_path / "broker", f"allow_anonymous true\n{LIMITS[1]}") as broker:
        scada = broker.listen()
        line = Linked(tmp_path, broker.port, protocol=protocol)
        line.health.alarm("camera", "A long story. " * 1000)
        line.produce(3)
        with line:
            assert [result["id"] for result in scada.results(3)] == [1, 2, 3]
            assert "too large" in wait_until(lambda: line.alarm("status_refused"))
            line.health.clear("camera")
            wait_until(lambda: not line.alarm("status_refused"))


@pytest.mark.parametrize("limit", LIMITS)
def test_when_every_result_is_too_large_the_backlog_does_not_grow(tmp_path, limit):
    with Broker(tmp_path / "broker", f"allow_anonymous true\n{limit}") as broker:
        with Linked(tmp_path, broker.port) as line:
            line.produce(30, side=30)
            wait_until(lambda: line.backlog() == 0)
        assert line.gaps() == [(1, 30, "broker_refusal")]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
@pytest.mark.parametrize(
    ("setting", "cure"), [("retain_available false", "retain_available true"), ("max_qos 0", "max_qos to 1")]
)
def test_a_broker_that_lacks_a_feature_is_told_from_a_wrong_login(tmp_path, protocol, setting, cure):
    with Broker(tmp_path / "broker", f"allow_anonymous true\n{setting}") as broker:
        with Linked(tmp_path, broker.port, protocol=protocol) as line:
            line.produce()
            assert "username" not in wait_until(
                lambda: cure in (alarm := line.alarm("broker") or "") and alarm
            )
            assert line.backlog() == 1
        (finding,) = check_broker(line.station, running=False)
    assert finding.level == "FAIL" and cure in finding.text


def test_refused_events_are_kept_and_hold_up_no_result(ruled, tmp_path):
    ruled.set_rules(ALL + "topic deny speckleqc/+/event\n")
    scada = ruled.listen()
    with Linked(tmp_path, ruled.port) as line:
        line.health.record("reload", "Reloaded")
        wait_until(lambda: line.alarm("event_refused"))
        scada.result(line.produce())
        ruled.set_rules(ALL)
        scada.first("event", lambda event: event["kind"] == "alarm_cleared")
    assert [event["kind"] for event in scada.seen("event")] == ["reload", "alarm", "alarm_cleared"]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(receipts, "PATIENCE_S", 0.1)


@pytest.mark.parametrize("limit", LIMITS)
def test_under_a_size_limit_sparkplug_results_go_without_their_field(tmp_path, limit, impatient):
    with Broker(tmp_path / "broker", f"allow_anonymous true\n{limit}") as broker:
        host = Host(broker.listen())
        with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
            host.nth("NBIRTH")
            for side in (2, 30, 2, 30):
                line.produce(side=side)
            wait_until(lambda: line.backlog("sparkplug") == 0)
            assert "without the displacement field" in line.alarm("sparkplug_refused")
        for result_id in (2, 4):
            data = values(host.data("Result/Id", result_id))
            assert (data["Result/Verdict"], data.get(tags.FIELD, tags.NO_FIELD)) == ("PASS", tags.NO_FIELD)


def test_sparkplug_results_are_kept_while_an_access_rule_drops_them(ruled, tmp_path, impatient):
    ruled.set_rules(ALL + "topic deny spBv1.0/#\n")
    scada, host = ruled.listen(), Host(ruled.listen())
    with Linked(tmp_path, ruled.port, sparkplug=PLANT) as line:
        scada.result(line.produce(50))
        wait_until(lambda: "results are kept" in (line.alarm("sparkplug_refused") or ""))
        assert line.backlog("sparkplug") == 50
        ruled.set_rules(ALL)
        wait_until(lambda: line.backlog("sparkplug") == 0 and not line.alarm("sparkplug_refused"))
    host.nth("NDEATH")
    assert host.result_ids()[-50:] == list(range(1, 51))
    assert values(host.data("Result/Id", 1))[tags.FIELD] != tags.NO_FIELD


def test_a_broker_that_stalls_is_not_taken_for_one_that_refuses(broker, tmp_path, impatient):
    host = Host(broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        broker.process.send_signal(signal.SIGSTOP)
        line.produce(30)
        time.sleep(1)
        assert line.backlog("sparkplug") == 30 and line.health.alarms() == {}
        broker.process.send_signal(signal.SIGCONT)
        host.data("Result/Id", 30)
    assert len(host.seen("NBIRTH")) == 1
