"""Each side of the handshake: a PLC played by the Modbus client mbpoll, and a station without cameras."""

import re
import shutil
import subprocess
import time
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from support.broker import wait_until

from speckleqc.health import Health
from speckleqc.records.commands import Reply
from speckleqc.triggers.handshake import Client, Handshake
from speckleqc.triggers.registers import Answer

TRIGGER, ANSWER = 4, 100


class Plc:
    def __init__(self, port):
        if not shutil.which("mbpoll"):
            pytest.skip("mbpoll is not installed")
        self.port = port

    def mbpoll(self, address, *values, options=()):
        command = [
            "mbpoll",
            "-0",
            "-1",
            "-o",
            10,
            "-p",
            self.port,
            "-r",
            address,
            *options,
            "127.0.0.1",
            *values,
        ]
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60)

    def write(self, address, *values):
        done = self.mbpoll(address, *values)
        assert done.returncode == 0, done.stderr

    def read(self):
        done = self.mbpoll(ANSWER, options=["-c", len(Answer._fields)])
        return Answer(*map(int, re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.MULTILINE)))

    def cycle(self, part_number, *, recipe=0, take_reference=0):
        """One part, as docs/plc.md tells it."""
        trigger = part_number % 65535 + 1
        self.write(TRIGGER, 0)
        wait_until(lambda: self.read().ready)
        self.write(0, part_number >> 16, part_number & 0xFFFF, recipe, take_reference, trigger)
        return wait_until(
            lambda: (answer := self.read()).result_valid and answer.acknowledge == trigger and answer
        )


class ToldStation:
    """Answers commands at once, and parts when told to. `client` writes and reads."""

    def __init__(self):
        self.number, self.names = 1, {1: "carton", 2: "box"}
        self.commands, self.origins, self.waiting = [], [], []
        self.error, self.received_s, self.submitted_s = None, None, []
        self.client, self.health = Client("plc"), Health()
        self.handshake = Handshake(self.submit, self, lambda: True, self.health)

    def submit(self, command, received_s, *, origin):
        if self.error:
            raise self.error
        self.commands.append(command)
        self.origins.append(origin)
        self.received_s, self.submitted_s = received_s, [*self.submitted_s, time.monotonic()]
        inspects = command.command == "inspect"
        if inspects:
            self.waiting.append((len(self.commands), SimpleNamespace(name=self.names[self.number])))
        elif command.command == "recipe":
            self.number = next(number for number, name in self.names.items() if name == command.name)
        reply = Future()
        reply.set_result(Reply(ok=True, id=len(self.commands) if inspects else None))
        return reply

    def finish(self, verdict="PASS"):
        result_id, recipe = self.waiting.pop(0)
        self.handshake.on_result(
            SimpleNamespace(id=result_id, verdict=verdict, reasons=[], recipe=recipe, figures=[])
        )

    def read(self):
        return self.handshake.answer(self.client)

    def write(self, address, *values):
        self.handshake.write(self.client, address, values)
        return self.read()
