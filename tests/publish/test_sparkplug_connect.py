"""Sparkplug's rules that need the bytes of a CONNECT, or the envelope of each message type."""

import io
import socket
import time

from support.linked import Linked
from support.sparkplug import Host, values

from speckleqc.publish import link
from speckleqc.publish.sparkplug.wire import Payload

PLANT = {"group": "plant"}
NOT_AUTHORISED = b"\x20\x03\x00\x87\x00"  # an MQTT 5 CONNACK


def variable_length(stream):
    (byte,) = stream.read(1)
    return (byte & 127) + (variable_length(stream) << 7 if byte & 128 else 0)


def prefixed(stream):
    return stream.read(int.from_bytes(stream.read(2), "big"))


def refuse_connect(server):
    """The properties and the will of the next MQTT 5 CONNECT."""
    with server.accept()[0] as client, client.makefile("rb") as stream:
        assert stream.read(1) == b"\x10"
        packet = io.BytesIO(stream.read(variable_length(stream)))
        client.sendall(NOT_AUTHORISED)
    packet.read(10)  # protocol, flags and keep-alive
    properties = packet.read(variable_length(packet))
    prefixed(packet)  # client id
    packet.read(variable_length(packet))  # the will's properties
    assert prefixed(packet) == b"spBv1.0/plant/NDEATH/line-1"
    return properties, Payload.FromString(prefixed(packet))


def test_no_connect_asks_for_a_lasting_session_and_a_refused_one_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "RECONNECT_S", (0.02, 0.03))
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = Linked(tmp_path, server.getsockname()[1], sparkplug=PLANT)
        line.links.pop(0).stop()  # the JSON link
        with line:
            connects = [refuse_connect(server) for _ in range(3)]
            server.close()
    for number, (properties, will) in enumerate(connects):
        assert properties == b""  # principles-persistence-clean-session-50: the expiry is then 0
        assert values(will) == {"bdSeq": number}  # topics-nbirth-bdseq-increment


def test_births_and_data_carry_the_time_of_sending_and_no_alias(broker, scada, tmp_path):
    host = Host(scada)
    with Linked(tmp_path, broker.port, sparkplug=PLANT) as line:
        birth = host.nth("NBIRTH")
        data = host.data("Result/Id", line.produce(time="2020-01-01T00:00:00.000Z"))
    for payload in (birth, data):
        assert abs(payload.timestamp / 1000 - time.time()) < 600  # payloads-timestamp-in-UTC
        times = [metric.timestamp for metric in payload.metrics]
        assert times == sorted(times)  # operational-behavior-data-publish-nbirth-order
        # payloads-name-requirement, operational-behavior-data-commands-rebirth-name-aliases
        assert all(metric.name for metric in payload.metrics)
        size = payload.ByteSize()
        payload.DiscardUnknownFields()  # an alias is one, as our schema lacks that field
        assert payload.ByteSize() == size
