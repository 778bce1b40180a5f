"""The Modbus server as raw frames meet it, with a station that is told its verdicts."""

import socket
import struct
from contextlib import ExitStack

import pytest
from support.broker import free_port, wait_until
from support.plc import ANSWER, TRIGGER, ToldStation

from speckleqc.settings.triggers import ModbusTrigger
from speckleqc.triggers.modbus import ModbusServer
from speckleqc.triggers.registers import Answer, Cause, Verdict

READ_ANSWER = struct.pack(">B2H", 3, ANSWER, len(Answer._fields))


def writing(address, *values):
    return struct.pack(f">B2HB{len(values)}H", 16, address, len(values), 2 * len(values), *values)


class Connection:
    def __init__(self, sock):
        self.socket = sock

    def ask(self, *requests):
        """Send them in one TCP segment, and return the responses."""
        self.socket.sendall(
            b"".join(struct.pack(">3HB", n, 0, len(r) + 1, 1) + r for n, r in enumerate(requests))
        )
        responses = {}
        for _ in requests:
            number, _, length, _ = struct.unpack(">3HB", self.socket.recv(7))
            responses[number] = self.socket.recv(length - 1)
        return [responses[number] for number in range(len(requests))]

    def write(self, address, *values):
        assert self.ask(writing(address, *values))[0][0] == 16

    def read(self):
        return Answer(*struct.unpack(f">{len(Answer._fields)}H", self.ask(READ_ANSWER)[0][2:]))


@pytest.fixture
def station():
    return ToldStation()


@pytest.fixture
def connect(station):
    settings = ModbusTrigger(type="modbus", port=free_port())
    server = ModbusServer(settings, station.handshake)
    server.start()
    with ExitStack() as exits:
        exits.callback(server.stop)
        yield lambda: Connection(
            exits.enter_context(socket.create_connection(("127.0.0.1", settings.port), 10))
        )


def test_every_request_of_one_tcp_segment_acts_in_order(station, connect):
    *_, read = connect().ask(writing(TRIGGER, 0), writing(0, 0, 17), writing(TRIGGER, 5), READ_ANSWER)
    assert [command.part_id for command in station.commands] == ["17"]
    assert struct.unpack(">3H", read[2:8]) == (0, 1, 5)
    assert (station.origins[0].interface, station.origins[0].user) == ("modbus", "127.0.0.1")


def test_every_function_but_those_for_registers_is_refused(connect):
    bodies = {7: b"", 11: b"", 12: b"", 17: b"", 24: b"\0\x64", 43: b"\x0e\x01\0", 8: b"\0\x04\0\0"}
    bodies |= {15: b"\0\0\0\x01\x01\x01", 22: b"\0\x04\0\0\0\x01", 5: b"\0\x04\xff\0"}
    bodies |= {20: b"\x07\x06\0\x01\0\0\0\x01", 21: b"\x09\x06\0\x01\0\0\0\x01\0\x07"}
    plc = connect()
    for function in set(range(1, 128)) - {3, 4, 6, 16, 23}:
        request = bytes([function]) + bodies.get(function, b"\0\0\0\x01")
        assert plc.ask(request) == [bytes([function | 0x80, 1])], function
    assert plc.read().acknowledge == 0


def test_abandoned_connections_lock_no_one_out_and_raise_an_alarm(station, connect):
    plc = connect()
    plc.write(TRIGGER, 0)
    abandoned = []
    for number in range(250):
        abandoned.append(connect())
        if number % 2:
            abandoned[-1].read()
    assert connect().read().ready and plc.read().ready
    assert "plc_connections" in station.health.alarms()
    for connection in abandoned:
        connection.socket.close()
    wait_until(lambda: not station.health.alarms())


@pytest.mark.parametrize("had_its_verdict", [False, True])
def test_a_client_never_reads_the_pass_of_another_clients_part(station, connect, had_its_verdict):
    first, second = connect(), connect()
    first.write(TRIGGER, 0)
    first.write(TRIGGER, 7)
    station.finish("FAIL")
    if had_its_verdict:
        assert first.read().verdict == Verdict.FAIL
    for _ in range(2):
        second.write(TRIGGER, 0)
        second.write(TRIGGER, 7)
        if station.waiting:
            station.finish("PASS")
        assert first.read()[2:6] == (7, 1, Verdict.INVALID, Cause.OUT_OF_STEP)
        own = second.read()
    assert own.verdict == Verdict.PASS


def test_nor_does_a_client_that_connects_anew_for_each_request(station, connect):
    for trigger in (0, 7):
        connect().write(TRIGGER, trigger)
    station.finish("FAIL")
    for trigger in (0, 7):
        connect().write(TRIGGER, trigger)
    assert connect().read().verdict == Verdict.INVALID and not station.waiting
    for trigger in (0, 7):  # once its verdict has been read, a value may be used again
        connect().write(TRIGGER, trigger)
    station.finish("PASS")
    assert connect().read().verdict == Verdict.PASS
