"""The daemon on a thread of the test's own process, where a restart or a reload takes only a moment."""

import signal
import threading
import time
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue
from unittest.mock import patch

import yaml
from support.broker import wait_until

from speckleqc.cameras.playback import ReplayCamera
from speckleqc.cli import main
from speckleqc.service.daemon import Daemon
from speckleqc.service.setup import load_setup
from speckleqc.service.systemd import Supervisor
from speckleqc.store.folder import owning
from speckleqc.store.history import History


class Threaded:
    """Started on entry and stopped on exit. It is commanded through `scada`, a listener on its broker."""

    def __init__(self, config, scada):
        self.config, self.scada, self.folder = config, scada, config.parent
        self.data_dir = self.folder / "data"
        self.history = History(self.data_dir)
        self._exits = ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        setup, self._signals = load_setup(self.config), SimpleQueue()
        self._exits.enter_context(owning(self.data_dir))
        thread = threading.Thread(target=Daemon(setup, Supervisor()).run, args=[self._signals])
        thread.start()
        self._exits.callback(thread.join)
        self._exits.callback(self._signals.put, signal.SIGTERM)
        self._wait_for_commands()

    def stop(self):
        self._exits.close()

    def restart(self):
        self.stop()
        self.start()

    def reload(self):
        """Returns whether the station took the new settings."""
        earlier = self.events("reload", "reload_refused")
        self._signals.put(signal.SIGHUP)
        (event,) = wait_until(lambda: self.events("reload", "reload_refused")[len(earlier) :])
        self._wait_for_commands()
        return event.kind == "reload"

    @contextmanager
    def holding_parts(self):
        """Meanwhile the camera gives no frame, so accepted parts stay under way."""
        grab, go_on = ReplayCamera.grab, threading.Event()
        with patch.object(ReplayCamera, "grab", lambda camera: go_on.wait() and grab(camera)):
            try:
                yield
            finally:
                go_on.set()

    def events(self, *kinds):
        """Oldest first."""
        return self.history.events(None, None, kinds, 10_000)[::-1]

    def alarm(self, code):
        """Wait for an alarm, and return its message."""
        status = self.scada.status(lambda status: code in [alarm["code"] for alarm in status["alarms"]])
        return next(alarm["message"] for alarm in status["alarms"] if alarm["code"] == code)

    def run(self, command, *arguments):
        """A command of the command line on this station. Returns the exit status."""
        return main([command, str(self.config), *map(str, arguments)])

    def edit(self, file_name, **keys):
        path = self.folder / file_name
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | keys))

    def _wait_for_commands(self):
        """A command that is sent before the station has subscribed is lost, so ask until one is refused."""
        earlier = len(self.scada.seen("reply"))
        asked = f"awake {earlier}"

        def answered():
            self.scada.send("no such command", request_id=asked)
            time.sleep(0.03)
            return any(reply["request_id"] == asked for reply in self.scada.seen("reply")[earlier:])

        wait_until(answered)
