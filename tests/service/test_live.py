"""The real daemon on fake cameras."""

import os
import signal
import time

from support.fake_cameras import FakeFlir, environment
from support.station import Daemon, part, write_station

from speckleqc.synth.line import Defect

GOOD, SLIPPED = part(), part(Defect.SLIP)
FLIR = {"speckle": {"type": "spinnaker", "timeout_s": 1}}


def codes(result):
    return [reason["code"] for reason in result["reasons"]]


def test_a_trigger_behind_a_hung_capture_is_an_overrun_and_the_camera_comes_back(tmp_path, broker, scada):
    flir = FakeFlir(tmp_path / "flir", GOOD.before)
    config = write_station(tmp_path, broker.port, cameras=FLIR, trigger={"type": "mqtt", "max_wait_s": 1.5})
    with Daemon(config, environment(flir)) as daemon:
        assert scada.status(lambda status: status["ready"])["source"] == "live"
        assert scada.command("reference")["ok"]
        flir.fail_next("hang")
        scada.send("inspect")
        scada.send("inspect")
        assert [codes(result) for result in scada.results(2)] == [["camera_fault"], ["overrun"]]
        scada.first(
            "status", lambda status: any(a["code"] == "speckle_camera" for a in status.get("alarms", []))
        )
        scada.status(lambda status: status["ready"] and not status["alarms"])
        assert scada.inspect()["verdict"] == "PASS"
        assert daemon.stop() == 0
    assert not flir.state["violations"]


def test_a_driver_that_stalls_does_not_photograph_the_next_part(tmp_path, broker, scada):
    flir = FakeFlir(tmp_path / "flir", GOOD.before)
    cameras, trigger = {"speckle": {"type": "spinnaker", "timeout_s": 10}}, {"type": "mqtt", "max_wait_s": 1}
    with Daemon(write_station(tmp_path, broker.port, cameras=cameras, trigger=trigger), environment(flir)):
        scada.status(lambda status: status["ready"])
        assert scada.command("reference")["ok"]
        driver_pid = flir.state["pid"]
        flir.show(SLIPPED.after)
        os.kill(driver_pid, signal.SIGSTOP)
        result_id = scada.command("inspect")["id"]
        time.sleep(1.2)
        flir.show(GOOD.after)
        os.kill(driver_pid, signal.SIGCONT)
        assert scada.result(result_id)["verdict"] == "INVALID"


def test_every_pulse_on_the_trigger_line_gets_a_result(tmp_path, broker, scada):
    flir = FakeFlir(tmp_path / "flir", GOOD.before)
    with Daemon(
        write_station(tmp_path, broker.port, cameras=FLIR, trigger={"type": "hardware"}), environment(flir)
    ):
        scada.status(lambda status: status["ready"])
        scada.send("reference", request_id="r")
        assert "trigger line" in scada.command("inspect")["error"]
        for count, image, fault in [
            (1, GOOD.before, None),
            (2, GOOD.after, None),
            (2, GOOD.after, "lost"),
            (4, SLIPPED.after, None),
        ]:
            flir.show(image)
            flir.pulse(fault)
            results = scada.results(count)
        assert [codes(result)[:1] for result in results] == [
            ["reference_taken"],
            [],
            ["camera_fault"],
            ["displacement_limit"],
        ]
        assert scada.first("reply", lambda reply: reply["request_id"] == "r")["ok"]
