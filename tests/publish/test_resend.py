"""Stored results that are asked for again. They must never look like the newest part."""

import getpass
import subprocess

import pytest
from support.broker import free_port, wait_until
from support.linked import Linked
from support.network import Network
from support.plc import Plc
from support.sparkplug import Host, ncmd, values
from support.station import SPECKLEQC, Daemon, part, speckleqc, write_station

from speckleqc.errors import Refused
from speckleqc.publish.sparkplug.inbound import parse_ncmd
from speckleqc.records import time_text
from speckleqc.records.commands import Resend
from speckleqc.store.resends import queue_again
from speckleqc.synth.line import Defect

PLANT = {"group": "plant"}


def resent(scada, count):
    return scada.wait(lambda: len(found := scada.seen("resent")) >= count and found)


def test_results_come_again_unchanged_on_their_own_topic_and_nothing_live_changes(broker, tmp_path):
    host = Host(scada := broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        line.produce(50)
        line.produce(side=0)
        first = scada.results(51)
        scada.first("summary", lambda summary: summary["id"] == 51)
        summaries = len(scada.seen("summary"))
        reply = scada.command("resend", first_id=2, last_id=50)
        assert (reply["ok"], reply["queued"], reply["missing"]) == (True, 49, [])
        assert resent(scada, 49) == first[1:50]
        assert scada.command("resend", first_id=51, last_id=60)["missing"] == [
            {"first_id": 52, "last_id": 60}
        ]
        assert not scada.command("resend", first_id=70)["ok"]
    assert (len(scada.seen("result")), len(scada.seen("summary"))) == (51, summaries)
    assert host.result_ids() == list(range(1, 52))
    late = broker.listen()
    assert late.first("summary", bool)["id"] == 51 and late.seen("resent") == []


def test_a_format_that_the_station_does_not_publish_is_refused(tmp_path):
    with Linked(tmp_path, free_port()) as line, pytest.raises(Refused, match="does not publish sparkplug"):
        queue_again(line.ledger, Resend(command="resend", first_id=line.produce(), format="sparkplug"))


def test_a_resend_outlives_a_broken_link_and_a_restart(broker, tmp_path):
    scada = broker.listen()
    with Network(broker.port) as network:
        with Linked(tmp_path, network.port) as line:
            scada.result(line.produce(9))
            network.break_next(1000, b"line-1/resent")
            scada.send("resend", first_id=1, last_id=9)
            wait_until(lambda: network.breaks > 5)
        network.break_next(0, b"")
        with Linked(tmp_path, network.port):
            assert [result["id"] for result in resent(scada, 9)] == list(range(1, 10))


def test_sparkplug_results_come_again_as_history_and_a_rebirth_still_holds_the_newest(broker, tmp_path):
    host = Host(scada := broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        for number in range(1, 4):
            line.produce(time=time_text(number * 1000))
        host.data("Result/Id", line.produce(side=0))
        host.write({"Command/Resend": "1..3"})
        assert values(host.data("Reply/Count", 1))["Reply/Queued"] == 3
        host.wait(lambda: host.result_ids() == [1, 2, 3, 4, 1, 2, 3])
        host.write({"Node Control/Rebirth": True})
        birth = values(host.nth("NBIRTH", 2))
    again = [payload for payload in host.seen("NDATA") if "Result/Id" in values(payload)][4:7]
    for number, payload in enumerate(again, 1):
        assert {(m.is_historical, m.timestamp) for m in payload.metrics} == {(True, number * 1_000_000)}
    assert (birth["Result/Id"], birth["Result/Passed"], scada.seen("resent")) == (4, False, [])


@pytest.mark.parametrize(("text", "ids"), [("7", (7, 7)), (" 7 .. 9\r", (7, 9)), ("7-9", (7, 9))])
def test_a_host_writes_an_id_or_a_range(text, ids):
    (command,) = parse_ncmd(ncmd({"Command/Resend": text}))[1]
    assert (command.first_id, command.last_id) == ids


@pytest.mark.parametrize("text", ["all", "7..", "0", "1,000", "9" * 19, "9" * 5000])
def test_anything_else_gets_an_error(text):
    (reply,) = parse_ncmd(ncmd({"Command/Resend": text}))[1]
    assert not reply.ok and "id" in reply.error


def test_an_engineer_sends_results_again_under_the_shipped_access_rules(secure_broker, login, tmp_path):
    host, plc = Host(scada := secure_broker.log_in("dashboard")), Plc(free_port())
    good = part()
    config = write_station(
        tmp_path,
        frames=[good.before, good.after, part(Defect.SLIP).after, good.after, part(Defect.SLIP).after],
        mqtt={"port": secure_broker.port, **login},
        sparkplug=PLANT,
        trigger={"type": "modbus", "port": plc.port},
    )

    def resend_as(user):
        command = [*SPECKLEQC, "resend", config, "--id", "2", "--login", user]
        options = {"capture_output": True, "text": True, "start_new_session": True}  # so it has no terminal
        return subprocess.run(command, input=f"secret-of-{user}\n", **options)

    with Daemon(config):
        host.nth("NBIRTH")
        plc.cycle(1, take_reference=1)
        newest = [plc.cycle(number) for number in range(2, 6)][-1]
        first = scada.results(4)
        assert [result["verdict"] for result in first] == ["PASS", "FAIL"] * 2

        done = speckleqc("resend", config, "--verdict", "PASS")
        assert (done.returncode, done.stdout.count("Queued")) == (0, 2), done.stderr
        assert resent(scada, 2) == first[::2]
        assert speckleqc("resend", config, "--id", "..3", "--sparkplug").returncode == 0
        host.wait(lambda: host.result_ids() == [1, 2, 3, 4, 1, 2, 3])
        assert plc.read()[:10] == newest[:10]

        assert "Not authorized" in resend_as("dashboard").stderr
        assert resend_as("scada").returncode == 0 and resent(scada, 3)[2] == first[1]
        assert "No stored result" in speckleqc("resend", config, "--id", "9..").stderr
        assert scada.first("event", lambda event: event["kind"] == "resend")["user"] == getpass.getuser()
        assert scada.status()["alarms"] == []
