"""The interval trigger and the watchdog, on clocks that the test turns."""

import signal
from queue import Empty
from unittest.mock import Mock

import pytest

from speckleqc.service import daemon
from speckleqc.triggers import timed


@pytest.mark.parametrize("step_s", [-86400, 86400])
def test_neither_a_step_of_the_wall_clock_nor_a_stall_brings_a_burst(monkeypatch, step_s):
    clock, triggered_s = Mock(now_s=0), []
    clock.monotonic = lambda: clock.now_s
    clock.time = lambda: clock.now_s + step_s * (len(triggered_s) >= 2)

    def wait(timeout_s):
        clock.now_s += max(timeout_s, 0)
        return len(triggered_s) == 6

    def submit(_command):
        triggered_s.append(clock.now_s)
        clock.now_s += 35 if len(triggered_s) == 4 else 1

    monkeypatch.setattr(timed, "time", clock)
    interval = timed.Interval(10, submit)
    interval.stopping = Mock(wait=wait)
    interval.run()
    assert triggered_s == [10, 20, 30, 40, 80, 90]


@pytest.fixture
def running(monkeypatch):
    running = Mock(alive=True, busy_s=0)
    monkeypatch.setattr(daemon, "Running", lambda *_: running)
    monkeypatch.setattr(daemon, "warmed_up", Mock())
    monkeypatch.setattr(daemon, "_status_line", Mock())
    return running


@pytest.mark.parametrize("watchdog_s", [0.5, 10, 30])
def test_an_idle_station_pings_within_half_the_watchdogs_interval(running, watchdog_s):
    supervisor = Mock(watchdog_s=watchdog_s)
    signals = Mock(get=Mock(side_effect=[Empty, Empty, signal.SIGTERM]))
    daemon.Daemon(Mock(), supervisor).run(signals)
    assert supervisor.feed_watchdog.call_count == 3
    assert all(call.kwargs["timeout"] < watchdog_s / 2 for call in signals.get.call_args_list)


def test_a_thread_that_has_ended_ends_the_daemon(running):
    running.alive = False
    with pytest.raises(RuntimeError, match="has ended"):
        daemon.Daemon(Mock(), Mock(watchdog_s=30)).run(Mock())
    running.stop.assert_called_once()
