"""Links that break again and again, or are slow. Neither proves anything about a result."""

import socket
import time

import pytest
from support.broker import Broker, wait_until
from support.linked import Linked
from support.network import Network
from support.sparkplug import Host, values

from speckleqc.publish import connection, liveness
from speckleqc.publish.sparkplug import tags

PLANT = {"group": "plant"}
both_protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


@pytest.fixture
def network(broker):
    with Network(broker.port) as running:
        yield running


@both_protocols
@pytest.mark.parametrize("breaks", [4, 13])
def test_a_link_that_breaks_as_results_start_to_flow_loses_none(broker, network, tmp_path, protocol, breaks):
    scada = broker.listen()
    line = Linked(tmp_path, network.port, protocol=protocol)
    line.produce(304)
    network.break_next(breaks, b"line-1/result")
    with line:
        assert [result["id"] for result in scada.results(304)] == list(range(1, 305))
        scada.status(lambda status: not status["alarms"] and status["backlog"] == {"json": 0})
    assert (network.breaks, line.gaps()) == (breaks, [])


def test_a_result_that_ends_every_connection_is_kept_and_commands_still_act(broker, network, tmp_path):
    scada = broker.listen()
    network.breaks_at = lambda data, passed_bytes: b"line-1/result" in data
    with Linked(tmp_path, network.port) as line:
        line.produce(side=30)
        assert "is kept" in wait_until(lambda: line.alarm("result_refused"))
        wait_until(lambda: scada.send("recipe", name="lid") or line.commands)
        assert (line.backlog(), line.gaps()) == (1, [])
        network.breaks_at = lambda data, passed_bytes: False
        scada.result(1)


def test_a_link_that_breaks_costs_no_sparkplug_result_its_field(broker, network, tmp_path):
    host = Host(broker.listen())
    line = Linked(tmp_path, network.port, sparkplug=PLANT)
    line.produce(5)
    network.break_next(2, b"/NBIRTH/line-1\x00\x08")  # in a PUBLISH: no properties, and then the payload
    with line:
        wait_until(lambda: line.backlog("sparkplug") == 0)
    assert network.breaks == 2
    assert all(values(host.data("Result/Id", n))[tags.FIELD] != tags.NO_FIELD for n in range(1, 6))


def test_a_result_that_takes_longer_than_the_keepalive_arrives(broker, network, tmp_path, monkeypatch):
    monkeypatch.setattr(
        connection, "KEEPALIVE_S", 3
    )  # the broker counts whole seconds, so less leaves no slack
    network.bytes_per_s = 70_000
    host = Host(scada := broker.listen())
    with Linked(tmp_path, network.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        line.produce(side=85)  # 6 s as JSON
        line.produce()
        assert [result["id"] for result in scada.results(2)] == [1, 2]
        wait_until(lambda: line.backlog("sparkplug") == 0)
        assert len(host.seen("NBIRTH")) == 1 and all(status["online"] for status in scada.seen("status"))
        assert line.health.alarms() == {}


def test_a_link_under_the_slowest_rate_gets_more_time_at_each_try(broker, network, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_S", 0.25)
    monkeypatch.setattr(liveness, "SLOWEST_BYTES_PER_S", 100_000)
    network.bytes_per_s = 50_000
    with Linked(tmp_path, network.port) as line:
        line.produce(side=46)
        assert "went silent" in wait_until(lambda: line.alarm("broker"))
        wait_until(lambda: line.backlog() == 0)
        assert line.gaps() == []


def test_a_broker_that_ends_the_connection_is_quoted(tmp_path):
    accept, subscribed, shutting_down = b"\x20\3\0\0\0", b"\x90\5\0\1\0\1\1", b"\xe0\2\x8b\0"
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        Linked(tmp_path, server.getsockname()[1]) as line,
        server.accept()[0] as station,
    ):
        for answer in (accept, subscribed, shutting_down):
            station.recv(4096)
            station.sendall(answer)
        assert "Server shutting down" in wait_until(lambda: line.alarm("broker"))


def test_an_idle_link_stays_up(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "KEEPALIVE_S", 0.2)
    with Broker(tmp_path / "broker") as broker, Linked(tmp_path, broker.port) as line:
        scada = broker.listen()
        scada.status()
        time.sleep(3)  # Mosquitto allows 1.5 s, and counts whole seconds
        assert all(status["online"] for status in scada.seen("status")) and line.health.alarms() == {}
