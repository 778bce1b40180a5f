"""The daemon's main thread: signals, reloading, and a watchdog that only real progress feeds."""

import gc
import logging
import signal
from collections.abc import Mapping
from concurrent.futures import wait
from pathlib import Path
from queue import Empty, SimpleQueue

from speckleqc import __version__
from speckleqc.errors import InputError, SpeckleError
from speckleqc.health import Health
from speckleqc.inspection.inspector import Inspector
from speckleqc.publish.seal import ask_for_summary
from speckleqc.records.event import Origin, command_line
from speckleqc.records.status import StationStatus
from speckleqc.service.running import Running, warmed_up
from speckleqc.service.setup import Setup, load_setup
from speckleqc.service.systemd import Supervisor
from speckleqc.store.folder import owning

TICK_S = 1.0
SUMMARY_WAIT_S = 2  # after the warm-up; the link hears what comes later
DEFAULT_STUCK_S = 30  # at one job; under systemd, the watchdog's own interval
SIGNAL = Origin(interface="signal")

log = logging.getLogger(__name__)


def serve(path: Path) -> None:
    """Run the station until SIGTERM or SIGINT."""
    supervisor = Supervisor()
    setup = load_setup(path)
    logging.basicConfig(handlers=[supervisor.log_handler()], force=True)
    logging.getLogger("speckleqc").setLevel(logging.INFO)
    signals = SimpleQueue[int]()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: signals.put(received))
    with owning(setup.station.data_dir):
        supervisor.status("Warming up")
        Daemon(setup, supervisor).run(signals)
    log.info("Stopped")


class Daemon:
    def __init__(self, setup: Setup, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._health = Health()
        summary = ask_for_summary(setup.station)
        inspectors = warmed_up(setup)
        gc.freeze()  # or a full collection walks all of numba's objects, and stalls a part for 0.1 s
        wait([summary], SUMMARY_WAIT_S)
        self._running = Running(setup, inspectors, self._health, summary.result() if summary.done() else b"")
        self._running.put_on_record("start", f"Started speckleqc {__version__}", command_line())

    def run(self, signals: SimpleQueue[int]) -> None:
        log.info("Station %s is running", self._running.setup.station.station)
        self._supervisor.ready()
        tick_s = min(TICK_S, self._supervisor.watchdog_s / 4 or TICK_S)
        try:
            while self._running.alive:
                self._tick()
                try:
                    received = signals.get(timeout=tick_s)
                except Empty:
                    continue
                if received != signal.SIGHUP:
                    self._health.record("stop", f"Stopping on {signal.Signals(received).name}", SIGNAL)
                    return
                self._reload()
            self._health.record("stop", "Stopping, as a thread of the station has ended")
            raise RuntimeError("A thread of the station has ended; the log above says why.")
        finally:
            self._supervisor.stopping()
            self._running.stop()

    def _tick(self) -> None:
        if self._running.busy_s > (self._supervisor.watchdog_s or DEFAULT_STUCK_S):
            self._health.alarm(
                "stuck", "An inspection has hung. Restart the station; systemd does so by itself."
            )
        else:
            self._health.clear("stuck")
            self._supervisor.feed_watchdog()
            self._running.beat()
        self._supervisor.status(_status_line(self._running.status()))

    def _reload(self) -> None:
        self._supervisor.reloading()
        try:
            with self._running.changing:
                self._apply(load_setup(self._running.setup.path))
        except (SpeckleError, OSError) as error:  # if the old parts cannot restart, `run` finds them dead
            message = f"The new settings were refused, so the old ones stay. {error}"
            self._health.record("reload_refused", message, SIGNAL)
            self._health.alarm("reload", message)
        else:
            self._health.clear("reload")
            self._running.put_on_record("reload", f"Reloaded {self._running.setup.path}", SIGNAL)
        self._supervisor.ready()

    def _apply(self, setup: Setup) -> None:
        """New recipes take effect between two parts; any other change restarts the station's parts."""
        old = self._running
        if setup.station.data_dir != old.setup.station.data_dir:
            raise InputError("data_dir cannot change in a reload. Restart the station instead.")
        if lost_limits := setup.unfinished.keys() - old.setup.unfinished.keys():
            raise InputError(setup.unfinished[min(lost_limits)])
        inspectors = warmed_up(setup)
        old.vet_recipes(setup, inspectors)
        if setup.station == old.setup.station:
            old.change_recipes(setup, inspectors)
            return
        old.stop()
        try:
            self._restart(setup, inspectors)
        except (SpeckleError, OSError):
            self._restart(old.setup, old.inspectors)
            raise

    def _restart(self, setup: Setup, inspectors: Mapping[int, Inspector]) -> None:
        self._health = Health()  # the old parts' alarms and listeners go with them
        self._running = Running(setup, inspectors, self._health)


def _status_line(status: StationStatus) -> str:
    counts = ", ".join(
        f"{status.counters[verdict]} {verdict.upper()}" for verdict in ("pass", "fail", "invalid")
    )
    alarms = " ".join(f"[{alarm.code}] {alarm.message}" for alarm in status.alarms)
    return f"{'Ready' if status.ready else 'Not ready'}, recipe {status.recipe.name}: {counts}. {alarms}"
