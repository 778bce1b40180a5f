import math
import os
import random
import re
import socket
import struct
from pathlib import Path

import pytest
from support.broker import free_port, wait_until
from support.fake_cameras import FakeFlir, environment
from support.plc import ANSWER, TRIGGER, Plc
from support.station import Daemon, part, write_station
from support.threaded import Threaded

from speckleqc.errors import InputError
from speckleqc.service.setup import load_setup
from speckleqc.synth.line import Defect
from speckleqc.triggers.registers import Cause, Verdict

PARTS = int(os.environ.get("PLC_PARTS", 25))
FAULTS = ["incomplete", "lost", "late", "ignored", "crash", "invalid_handle", "hang"]
GOOD, SLIPPED = part(), part(Defect.SLIP)


@pytest.fixture
def plc():
    return Plc(free_port())


@pytest.mark.timeout(300 + PARTS)
def test_each_verdict_belongs_to_its_own_part_through_camera_faults(tmp_path, broker, scada, plc):
    flir, chance = FakeFlir(tmp_path / "flir", GOOD.before), random.Random(5)
    config = write_station(
        tmp_path,
        broker.port,
        cameras={"speckle": {"type": "spinnaker", "timeout_s": 0.5}},
        trigger={"type": "modbus", "port": plc.port, "max_wait_s": 5},
    )
    verdicts = []
    with Daemon(config, environment(flir)):
        assert plc.cycle(0, take_reference=1).verdict == Verdict.REFERENCE_TAKEN
        for number in range(70_001, 70_001 + PARTS):
            good, fault = chance.random() < 0.5, chance.choice(FAULTS) if number % 8 == 0 else None
            flir.show(GOOD.after if good else SLIPPED.after)
            if fault:
                flir.fail_next(fault)
            answer = plc.cycle(number)
            result = scada.result(answer.result_id_low)
            assert (result["part_id"], result["verdict"]) == (str(number), Verdict(answer.verdict).name)
            assert answer.part_high << 16 | answer.part_low == number
            assert result["verdict"] in (
                "INVALID",
                "PASS" if good and not fault else "FAIL" if not fault else "INVALID",
            )
            verdicts.append(result["verdict"])
    print({verdict: verdicts.count(verdict) for verdict in set(verdicts)})
    assert set(verdicts) == {"PASS", "FAIL", "INVALID"}
    assert verdicts.count("INVALID") <= PARTS // 5


def test_no_pass_outlives_a_restart_and_no_client_can_write_one(tmp_path, plc):
    config = write_station(tmp_path, frames=[GOOD.before], trigger={"type": "modbus", "port": plc.port})
    with Daemon(config) as daemon:
        plc.cycle(1, take_reference=1)
        passed = plc.cycle(2)
        assert passed.verdict == Verdict.PASS
        wait_until(lambda: plc.read().heartbeat != passed.heartbeat)
        daemon.kill()
        daemon.start()
        assert plc.read()[:6] == (0,) * 6
        plc.write(TRIGGER, passed.acknowledge)
        assert plc.read()[4:6] == (Verdict.INVALID, Cause.OUT_OF_STEP)
        assert plc.mbpoll(ANSWER + 4, Verdict.PASS).returncode != 0
        assert plc.mbpoll(TRIGGER, 1, options=["-t", 0]).returncode != 0
        assert plc.cycle(3).result_id_low == passed.result_id_low + 1
        assert daemon.stop() == 0


def test_garbled_requests_leave_the_handshake_working(tmp_path, plc):
    chance = random.Random(1)
    config = write_station(tmp_path, frames=[GOOD.before], trigger={"type": "modbus", "port": plc.port})
    with Daemon(config):
        for _ in range(300):
            body = bytes([1, chance.choice([1, 3, 6, 8, 16, 22, 23, 43, 200])])
            body += bytes(chance.choice([0, 0, 1, 4, 100, 255]) for _ in range(chance.randrange(14)))
            with socket.create_connection(("127.0.0.1", plc.port)) as connection:
                connection.sendall(struct.pack(">3H", 1, 0, len(body) + chance.choice([0, 0, 0, 3])) + body)
        plc.cycle(1, take_reference=2)
        assert plc.cycle(2).verdict == Verdict.PASS


def test_the_kernel_watches_for_a_plc_that_has_vanished(tmp_path, plc):
    config = write_station(tmp_path, frames=[GOOD.before], trigger={"type": "modbus", "port": plc.port})
    with Daemon(config), socket.create_connection(("127.0.0.1", plc.port)):
        established_with_keepalive = rf":{plc.port:04X} \S+ 01 \S+ 02:"
        wait_until(lambda: re.search(established_with_keepalive, Path("/proc/net/tcp").read_text()))


def test_the_plc_reads_the_figures_of_its_own_part(tmp_path, broker, scada, plc):
    def figures():
        done = plc.mbpoll(113, options=["-t", "4:float", "-B", "-c", 2])
        return [float(text) for text in re.findall(r"^\[\d+\]:\s+(\S+)", done.stdout, re.MULTILINE)]

    keys = {"frames": [GOOD.before, SLIPPED.after], "trigger": {"type": "modbus", "port": plc.port}}
    keys["trigger"]["figures"] = ["max", "tip.dx"]
    with pytest.raises(InputError, match="no recipe has that figure"):
        load_setup(write_station(tmp_path, broker.port, **keys))
    points = [{"name": "tip", "at_px": [60, 60]}]
    with Threaded(write_station(tmp_path, broker.port, displacement={"points": points}, **keys), scada):
        plc.cycle(0, take_reference=1)
        sent = {each["name"]: each["value"] for each in scada.result(plc.cycle(7).result_id_low)["figures"]}
        assert figures() == pytest.approx([sent["max"], sent["tip.dx"]], abs=1e-4)
        plc.write(TRIGGER, 0)
        assert list(map(math.isnan, figures())) == [True, True]
