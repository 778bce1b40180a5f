"""A PLC's side of the handshake, through the Modbus client mbpoll."""

import re
import shutil
import subprocess

import pytest
from support.broker import wait_until

from speckleqc.triggers.handshake import Answer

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
