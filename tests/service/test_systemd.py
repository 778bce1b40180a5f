import os
import socket
import threading

import pytest
from support.broker import wait_until
from support.station import Daemon, part, speckleqc, write_station

GOOD = part()


class NotifySocket:
    def __init__(self, path):
        self.messages = []
        self.environment = {"NOTIFY_SOCKET": str(path), "WATCHDOG_USEC": "2000000"}
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(path))
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self):
        while True:
            self.messages.append(self._socket.recv(65536).decode())

    def wait_for(self, text):
        """The index of the first message with this text."""
        return wait_until(lambda: [n for n, message in enumerate(self.messages) if text in message])[0]

    def wait_for_pings(self):
        before = self.messages.count("WATCHDOG=1")
        wait_until(lambda: self.messages.count("WATCHDOG=1") >= before + 2)


@pytest.fixture
def systemd(tmp_path_factory):
    pytest.importorskip("systemd.daemon", reason="needs the systemd extra: pip install '.[systemd]'")
    return NotifySocket(tmp_path_factory.mktemp("s") / "notify")


def test_the_watchdog_is_fed_under_load_with_no_broker_and_not_when_stuck(tmp_path, systemd):
    config = write_station(
        tmp_path,
        frames=[GOOD.before, GOOD.after],
        displacement={"first_frame_is_reference": True},
        trigger={"type": "interval", "seconds": 0.005},
    )
    with Daemon(config, systemd.environment):
        assert systemd.wait_for("READY=1") < systemd.wait_for("[broker]")
        systemd.wait_for_pings()
        os.mkfifo(tmp_path / "frames" / "3.png")  # reading it never ends
        stuck_at = systemd.wait_for("[stuck]")
        with pytest.raises(AssertionError, match="in vain"):
            wait_until(lambda: "WATCHDOG=1" in systemd.messages[stuck_at:], 1.5)


def test_a_reload_takes_good_settings_and_keeps_the_old_ones_over_bad(tmp_path, broker, scada, systemd):
    def reloaded(**settings):
        write_station(tmp_path, broker.port, **settings)
        before = systemd.messages.count("READY=1")
        daemon.reload()
        wait_until(lambda: systemd.messages.count("READY=1") > before)

    def reload_alarm(status):
        return "".join(alarm["message"] for alarm in status["alarms"] if alarm["code"] == "reload")

    config = write_station(tmp_path, broker.port, frames=[GOOD.before, *[GOOD.after] * 5])
    with Daemon(config, systemd.environment) as daemon:
        scada.status()
        systemd.wait_for_pings()
        assert scada.command("reference")["ok"]
        reloaded(displacement={"limits": {"max_px": "tight"}})
        assert "max_px" in reload_alarm(scada.status(reload_alarm))
        systemd.wait_for_pings()
        allowed = [message for message in systemd.messages if message.startswith("WATCHDOG_USEC")]
        assert allowed == [f"WATCHDOG_USEC={seconds}000000" for seconds in (2, 300, 2)]
        passed = scada.inspect()
        reloaded(displacement={"limits": {"max_px": 0.0001}})
        scada.status(lambda status: not status["alarms"])
        failed = scada.inspect()
        assert (passed["verdict"], failed["verdict"]) == ("PASS", "FAIL")
        assert passed["recipe"]["digest"] != failed["recipe"]["digest"]

        reloaded(trigger={"type": "modbus", "port": broker.port})
        assert "Cannot listen" in reload_alarm(scada.status(reload_alarm))
        assert scada.inspect()["recipe"] == failed["recipe"]
        renamed = broker.listen("line-2")
        reloaded(station="line-2")
        renamed.status()
        assert renamed.inspect()["id"] == 4
        assert daemon.stop() == 0
        systemd.wait_for("STOPPING=1")


def test_without_the_extra_it_says_what_to_install(tmp_path):
    (tmp_path / "systemd.py").write_text("raise ImportError")
    environment = os.environ | {"NOTIFY_SOCKET": "@unused", "PYTHONPATH": str(tmp_path)}
    done = speckleqc("run", write_station(tmp_path, frames=[GOOD.before]), env=environment)
    assert (done.returncode, "speckleqc[systemd]" in done.stderr) == (2, True)
