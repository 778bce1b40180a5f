"""Events, and the origin of commands, in both formats."""

import json

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from support.broker import free_port, wait_until
from support.linked import Linked
from support.sparkplug import Host, values

from speckleqc.records.event import Origin

PLANT = {"group": "plant"}
PLC = Origin(interface="modbus", user="192.0.2.7")


def test_events_of_an_outage_follow_in_order_after_a_restart_and_only_once(broker, tmp_path):
    with Linked(tmp_path, free_port(), sparkplug=PLANT) as line:
        for number in range(30):
            line.health.record("recipe", f"Recipe {number}", PLC, number=number)
    host = Host(scada := broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        host.data("Event/Message", "Recipe 29")
        line.health.alarm("disk", "Full.")
        live = host.data("Event/Message", "Full.")
        assert scada.first("event", lambda event: event["message"] == "Full.")["details"] == {"code": "disk"}
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        line.health.record("reload", "Last")
        scada.first("event", lambda event: event["kind"] == "reload")
        host.data("Event/Kind", "reload")

    changes = [event for event in scada.seen("event") if event["kind"] == "recipe"]
    assert [(e["details"]["number"], e["interface"], e["user"]) for e in changes] == [
        (number, "modbus", "192.0.2.7") for number in range(30)
    ]
    data = [payload for payload in host.seen("NDATA") if values(payload).get("Event/Kind") == "recipe"]
    assert [(values(p)["Event/Id"], json.loads(values(p)["Event/Details"])) for p in data] == [
        (event["id"], event["details"]) for event in changes
    ]
    assert {(m.is_historical, m.timestamp) for m in data[0].metrics} == {
        (True, values(data[0])["Event/Time"])
    }
    assert not any(metric.is_historical for metric in live.metrics)
    assert not any(message.retain for message in broker_retained(broker) if message.topic.endswith("/event"))


def broker_retained(broker):
    late = broker.listen()
    late.status(online=False)
    return late.messages


@pytest.mark.parametrize("garbled", ["garbled", '{"kind": "rel0ad"}'])
def test_a_garbled_event_blocks_no_link_and_subscribers_get_only_json(broker, tmp_path, garbled):
    host = Host(scada := broker.listen())
    line = Linked(tmp_path, broker.port, sparkplug=PLANT)
    line.health.record("reload", "First")
    with line.ledger.database.transaction() as connection:
        connection.execute("UPDATE events SET json = ?", (garbled,))
    line.health.record("reload", "Second")
    with line:
        host.data("Event/Message", "Second")
        scada.first("event", lambda event: event.get("message") == "Second")


def test_a_command_carries_its_interface_and_the_user_that_its_sender_names(broker, tmp_path):
    host = Host(scada := broker.listen())
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        scada.status()
        host.nth("NBIRTH")
        scada.command("reference")
        host.write({"Command/Reference": True})
        host.data("Reply/Count", 1)
        named, client = Properties(PacketTypes.PUBLISH), Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        named.UserProperty = [("shift", "B"), ("user", "operator " + "7" * 300)]
        client.connect("127.0.0.1", broker.port)
        client.publish(scada.prefix + "command", '{"command": "reference"}', properties=named)
        wait_until(lambda: len(line.origins) == 3)
        client.disconnect()
    assert [(origin.interface, origin.user) for origin in line.origins] == [
        ("mqtt", None),
        ("sparkplug", None),
        ("mqtt", "operator " + "7" * 191),
    ]
