"""The specification's rules for an edge node's session. Comments give their ids, less the tck-id- prefix."""

import re

import pytest
from pydantic import ValidationError
from support.broker import Broker, free_port, wait_until
from support.linked import Linked
from support.sparkplug import Host, values

from speckleqc.errors import StoreError
from speckleqc.publish.sparkplug.node import BD_SEQ_KEY
from speckleqc.settings.mqtt import SparkplugSettings

PLANT = {"group": "plant"}
WITH_HOST = {"group": "plant", "primary_host": "scada"}
REBIRTH = {"Node Control/Rebirth": True}
both_protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def bd_seqs(payloads):
    return [values(payload)["bdSeq"] for payload in payloads]


def settle(host, line):
    """Returns once the node has read all that was published so far."""
    count = len(line.commands)
    host.write({"Command/Reference": True})
    wait_until(lambda: len(line.commands) > count)


@pytest.mark.parametrize("name", ["a/b", "a+", "#", ""])
@pytest.mark.parametrize("key", ["group", "primary_host"])
def test_ids_that_would_break_a_topic_are_refused(key, name):
    # topic-structure-namespace-valid-group-id
    with pytest.raises(ValidationError):
        SparkplugSettings.model_validate({"group": "plant", key: name})


def test_nothing_is_sent_unless_sparkplug_is_configured(broker, tmp_path):
    scada = broker.listen()
    with Linked(tmp_path, broker.port):
        scada.status()
        scada.inspect()
    assert scada.raw("spBv1.0/#") == []


@both_protocols
def test_the_broker_sees_a_clean_session_a_will_and_the_subscription_first(tmp_path, protocol):
    with Broker(tmp_path / "broker", "allow_anonymous true\nlog_type all") as broker:
        host = Host(broker.listen())
        line = Linked(tmp_path, broker.port, sparkplug=PLANT, protocol=protocol)
        line.links.pop(0).stop()  # the JSON link
        with line:
            host.nth("NBIRTH")
            host.data("Result/Id", line.produce())
        host.nth("NDEATH")
    steps = [
        r"as line-1-sparkplug-\w+ \(p\d, c1,",  # principles-persistence-clean-session-311 and -50
        # payloads-ndeath-will-message, -qos and -retain
        r"Will message specified \(\d+ bytes\) \(r0, q1\)\.\n.*spBv1.0/plant/NDEATH/line-1",
        r"spBv1.0/plant/NCMD/line-1 \(QoS 1\)",  # message-flow-edge-node-ncmd-subscribe
        r"PUBLISH from line-1.*q0, r0.*'spBv1.0/plant/NBIRTH/line-1'",  # topics-nbirth-mqtt
        r"PUBLISH from line-1.*q0, r0.*'spBv1.0/plant/NDATA/line-1'",  # topics-ndata-mqtt
        r"PUBLISH from line-1.*q1, r0.*'spBv1.0/plant/NDEATH/line-1'",
        r"DISCONNECT from line-1",  # operational-behavior-edge-node-intentional-disconnect-ndeath
    ]
    places = [re.search(step, broker.log()).start() for step in steps]
    assert places == sorted(places)


def test_a_stop_under_mqtt_5_asks_for_the_will_and_a_death_holds_bd_seq_alone(broker, tmp_path):
    host = Host(broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT):
        birth = host.nth("NBIRTH")
    # payloads-ndeath-will-message-publisher-disconnect-mqtt50: the second is the will
    for death in (host.nth("NDEATH", 1), host.nth("NDEATH", 2)):
        assert values(death) == {"bdSeq": 0} and death.metrics[0].datatype == 4  # topics-ndeath-payload
        assert not death.HasField("seq")  # payloads-ndeath-seq
    assert values(birth)["bdSeq"] == 0  # payloads-nbirth-bdseq-repeat


def test_bd_seq_counts_connections_through_broker_and_daemon_restarts_and_wraps(broker, tmp_path):
    # topics-nbirth-bdseq-increment, message-flow-edge-node-birth-publish-will-message-payload-bdSeq
    with Linked(tmp_path, free_port(), sparkplug=PLANT) as line:
        wait_until(lambda: line.alarm("sparkplug"))
        assert line.ledger.database.state(BD_SEQ_KEY) is None  # no CONNECT was sent
        line.ledger.database.set_state(BD_SEQ_KEY, "254")
    host = Host(broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        broker.stop()
        wait_until(lambda: "cannot be reached" in (line.alarm("sparkplug") or ""))
        broker.start()
        wait_until(lambda: not line.alarm("sparkplug"))
        host.write(REBIRTH)  # the host may have come back after the birth
        host.wait(lambda: 255 in bd_seqs(host.seen("NBIRTH")))
    with Linked(tmp_path, broker.port, sparkplug=PLANT):
        host.wait(lambda: 0 in bd_seqs(host.seen("NBIRTH")))
    host.wait(lambda: bd_seqs(host.seen("NDEATH"))[-2:] == [0, 0])
    assert list(dict.fromkeys(bd_seqs(host.seen("NBIRTH")))) == [254, 255, 0]
    assert bd_seqs(host.seen("NDEATH"))[-4:] == [255, 255, 0, 0]


def test_a_full_disk_does_not_keep_the_node_from_its_birth(broker, tmp_path):
    def full(key, value):
        raise StoreError("The disk is full.")

    host = Host(broker.listen())
    line = Linked(tmp_path, broker.port, sparkplug=PLANT)
    line.ledger.database.set_state = full
    with line:
        assert bd_seqs([host.nth("NBIRTH")]) == [0]


def test_seq_starts_at_0_with_the_birth_and_wraps(broker, tmp_path):
    host = Host(broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.nth("NBIRTH")
        line.produce(300)
        wait_until(lambda: line.backlog("sparkplug") == 0)
    host.nth("NDEATH")
    kinds, payloads = zip(*[message for message in host.messages() if message[0] != "NDEATH"], strict=True)
    assert kinds[0] == "NBIRTH" and set(kinds[1:]) == {"NDATA"}  # principles-birth-certificates-order
    assert all(payload.HasField("seq") for payload in payloads)  # payloads-sequence-num-always-included
    # topics-nbirth-seq-num, payloads-sequence-num-incrementing
    assert [payload.seq for payload in payloads] == [n % 256 for n in range(len(payloads))]
    assert host.result_ids() == list(range(1, 301))


def test_a_rebirth_repeats_every_metric_with_current_values_and_no_death(broker, tmp_path):
    host = Host(broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        first = values(host.nth("NBIRTH"))
        host.data("Result/Id", line.produce(part_id="A-17"))
        host.write({"Node Control/Rebirth": False})
        settle(host, line)
        host.data("Reply/Count", 1)
        assert len(host.seen("NBIRTH")) == 1  # operational-behavior-data-commands-ncmd-rebirth-value
        host.write(REBIRTH)
        birth = host.nth("NBIRTH", 2)
        host.data("Result/Id", line.produce())
        assert host.seen("NDEATH") == []
    # operational-behavior-data-commands-rebirth-action-1 to -3
    assert values(birth).keys() == first.keys()
    assert (birth.seq, values(birth)["bdSeq"], values(birth)["Result/Part Id"]) == (0, 0, "A-17")
    assert host.messages()[host.messages().index(("NBIRTH", birth)) + 1][1].seq == 1


def test_births_wait_for_exactly_the_primary_host_and_json_does_not(broker, tmp_path):
    # message-flow-edge-node-birth-publish-phid-wait, -id and -online
    host = Host(scada := broker.listen())
    host.state(True, 1, host="another")
    host.state(False, 5)
    with Linked(tmp_path, broker.port, sparkplug=WITH_HOST) as line:
        wait_until(lambda: line.alarm("primary_host"))
        scada.publish("spBv1.0/STATE/scada", "ONLINE")
        host.state(True, 4)  # message-flow-edge-node-birth-publish-phid-wait-timestamp
        host.write(REBIRTH)
        settle(host, line)
        scada.result(line.produce(2))
        assert host.messages() == [] and line.backlog("sparkplug") == 2
        host.state(True, 5)
        assert all(metric.is_historical for metric in host.data("Result/Id", 2).metrics)
        assert not line.alarm("primary_host")


def test_when_the_host_leaves_the_node_dies_and_waits_on_a_new_connection(broker, tmp_path):
    host = Host(broker.listen())
    host.state(True, 10)
    with Linked(tmp_path, broker.port, sparkplug=WITH_HOST) as line:
        host.nth("NBIRTH")
        host.state(False, 9)  # operational-behavior-edge-node-termination-host-offline-timestamp
        settle(host, line)
        host.data("Reply/Count", 1)
        assert host.seen("NDEATH") == []
        host.state(False, 10)  # message-flow-edge-node-birth-publish-phid-offline
        assert bd_seqs([host.nth("NDEATH")]) == [0]
        line.produce(3)
        host.state(True, 11)  # operational-behavior-edge-node-termination-host-offline-reconnect
        assert bd_seqs([host.nth("NBIRTH", 2)]) == [1]
        host.data("Result/Id", 3)
    assert host.result_ids() == [1, 2, 3]
