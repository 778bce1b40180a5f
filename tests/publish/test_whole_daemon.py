"""The real daemon, as programs that we did not write see it."""

import gc
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from support.broker import Listener, wait_until
from support.linked import Linked
from support.sparkplug import Host, values
from support.station import Daemon, part, write_station

from speckleqc.publish import contract
from speckleqc.records import unix_s
from speckleqc.service import demo_line
from speckleqc.store.schema import FILE_NAME, open_read_only

ROOT = Path(__file__).parents[2]
NODE_MODULES = ROOT / ".venv/npm/node_modules"
PLANT = {"group": "plant"}


def tahu(**asked):
    command, environment = ["node", Path(__file__).with_name("decode.js")], {"NODE_PATH": str(NODE_MODULES)}
    answer = subprocess.check_output(command, input=json.dumps(asked).encode(), env=os.environ | environment)
    return json.loads(answer)


def frames():
    """A reference, the same surface 3 px right and 2 px down, and a black frame."""
    reference = part().before
    return [reference, np.roll(reference, (2, 3), (0, 1)), np.zeros_like(reference)]


@pytest.mark.parametrize("topic", contract.TOPICS)
def test_the_shipped_schemas_are_those_of_the_types(topic):
    shipped = json.loads((contract.FOLDER / f"{topic}.json").read_text())
    assert shipped == contract.schema_of(topic), "Run `make schemas`"
    Draft202012Validator.check_schema(shipped)


def test_an_outage_and_a_kill_lose_nothing_and_every_message_fits_its_schema(broker, tmp_path):
    scada = broker.listen()
    host = Host(scada)
    with Daemon(write_station(tmp_path, broker.port, frames=frames(), sparkplug=PLANT)) as daemon:
        scada.status()
        host.nth("NBIRTH")
        assert scada.command("reference")["ok"]
        assert not scada.command("recipe", name="none")["ok"]
        first = scada.command("inspect", request_id="twice")
        assert scada.command("inspect", request_id="twice") == first | {"repeat": True}
        scada.inspect(part_id="A-17")
        assert scada.command("resend", first_id=1, last_id=3)["queued"] == 2
        assert [result["verdict"] for result in scada.results(2)] == ["FAIL", "INVALID"]
        daemon.kill()
        scada.status(online=False)
        assert values(host.nth("NDEATH")) == {"bdSeq": 0}

        broker.stop()
        trigger = {"type": "interval", "seconds": 0.02}
        write_station(tmp_path, broker.port, sparkplug=PLANT, trigger=trigger)
        daemon.start()
        stored = wait_until(lambda: len(times := stored_times(tmp_path)) >= 52 and times)
        daemon.kill()
        write_station(tmp_path, broker.port, sparkplug=PLANT)
        broker.start()
        daemon.start()
        results = scada.results(len(stored))[: len(stored)]
        assert [(result["id"], unix_s(result["time"])) for result in results] == stored
        assert values(host.nth("NBIRTH", 2))["bdSeq"] == 1
        host.data("Result/Id", len(stored))
        assert list(dict.fromkeys(host.result_ids()))[: len(stored)] == list(range(1, len(stored) + 1))
        assert daemon.stop() == 0
    for topic in contract.TOPICS:
        validator = Draft202012Validator(json.loads((contract.FOLDER / f"{topic}.json").read_text()))
        assert scada.seen(topic) and not validator.is_valid({})
        for message in scada.seen(topic):
            validator.validate(message)


def stored_times(folder):
    with closing(open_read_only(folder / "data" / FILE_NAME)) as database:
        return database.execute("SELECT id, time_s FROM results ORDER BY id").fetchall()


@pytest.mark.skipif(
    not (NODE_MODULES / "sparkplug-payload").is_dir(),
    reason="needs Eclipse Tahu: make .venv/npm/node_modules/sparkplug-payload",
)
def test_tahu_reads_every_message_type_over_tls_with_access_rules(secure_broker, login, tmp_path):
    scada = secure_broker.log_in("scada")
    host = Host(scada)
    host.state(True, 1)
    mqtt, sparkplug = {"port": secure_broker.port, **login}, {"primary_host": "scada", **PLANT}
    writes = [("Command/Reference", "Boolean", True), ("Command/Inspect Part", "String", "Ä-17")]
    writes += [("Command/Inspect", "Boolean", True), ("Node Control/Rebirth", "Boolean", True)]
    metrics = [dict(zip(("name", "type", "value"), write, strict=True)) for write in writes]
    *commands, rebirth = tahu(encode=[{"timestamp": 1, "metrics": [metric]} for metric in metrics])["encode"]
    with Daemon(write_station(tmp_path, frames=frames(), mqtt=mqtt, sparkplug=sparkplug)) as daemon:
        host.nth("NBIRTH")
        for command in commands:
            scada.publish("spBv1.0/plant/NCMD/line-1", bytes.fromhex(command), qos=0)
        host.data("Result/Id", 2)
        scada.publish("spBv1.0/plant/NCMD/line-1", bytes.fromhex(rebirth), qos=0)
        host.nth("NBIRTH", 2)
        host.state(False, 1)
        host.nth("NDEATH", 2)
        scada.inspect()
        host.state(True, 2)
        host.data("Result/Id", 3)
        daemon.kill()
        host.nth("NDEATH", 3)
        assert "secret-of" not in daemon.log

    def read(kind):
        payloads = [message.payload.hex() for message in scada.raw(f"spBv1.0/plant/{kind}/line-1")]
        return [{m["name"]: m for m in payload["metrics"]} for payload in tahu(decode=payloads)["decode"]]

    births, results = read("NBIRTH"), [data for data in read("NDATA") if "Result/Id" in data]
    assert [birth["bdSeq"]["value"] for birth in births] == [0, 0, 1]
    assert [death["bdSeq"]["value"] for death in read("NDEATH")] == [0, 0, 1]
    assert births[0]["Displacement/Max"]["properties"] == {
        "Quality": {"type": "Int32", "value": 0},
        "engUnit": {"type": "String", "value": "px"},
    }
    assert results[0]["Result/Part Id"]["value"] == "Ä-17"
    assert results[0]["Displacement/Max"]["value"] == scada.result(1)["displacement"]["max_px"]
    assert results[1]["Displacement/Max"]["value"] is None
    assert results[-1]["Result/Id"]["isHistorical"]
    field = scada.result(1)["displacement"]
    cells = [(x, y) for y in field["y"] for x in field["x"]]
    rows = [(*c, *rest) for c, *rest in zip(cells, field["dx"], field["dy"], field["sigma"], strict=True)]
    table = np.array(results[0]["Displacement/Field"]["value"]["rows"])
    np.testing.assert_allclose(table, [row for row in rows if None not in row], rtol=1e-6)
    np.testing.assert_allclose(table[:, 2:4] - (3, 2), 0, atol=0.05)


def test_the_subscriber_example_prints_verdicts_and_events(broker, tmp_path):
    command = [sys.executable, ROOT / "deploy/subscriber.py", "127.0.0.1", str(broker.port)]
    broker.config += "\nlog_type subscribe"
    broker.restart()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as example:
        try:
            wait_until(lambda: "speckleqc/+/result" in broker.log())
            with Linked(tmp_path, broker.port) as line:
                line.produce(part_id="A-17")
                line.produce(side=0)
                printed = [example.stdout.readline().strip() for _ in range(3)]
                broker.listen().command("resend", first_id=1)
                event, again = sorted((example.stdout.readline().strip() for _ in range(2)), key=len)[::-1]
        finally:
            example.kill()
    assert printed[1:] == ["line-1 1 A-17 PASS", "line-1 2 - INVALID No frame."]
    assert event.endswith("resend (mqtt): Sent again") and again == "line-1 1 A-17 PASS (sent again)"


@pytest.fixture
def collected():
    """Whatever the test leaves open is reported with it, and not with some later test."""
    yield
    gc.collect()


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # amqtt can leave a connection open
def test_mqtt_3_1_1_works_with_the_embedded_broker_of_the_demo(tmp_path, collected):
    pytest.importorskip("amqtt")
    with demo_line._broker() as port, closing(Listener(port, topics=["speckleqc/#"])) as scada:
        with Linked(tmp_path, port, protocol="3.1.1") as line:
            scada.status()
            line.produce(50)
            assert scada.inspect()["id"] == 51
            assert [result["id"] for result in scada.results(51)] == list(range(1, 52))
            assert line.health.alarms() == {}
        scada.status(online=False)
