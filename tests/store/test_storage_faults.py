"""Other programs, damage, limits and clocks must not lose a result or repeat a command unnoticed."""

import sqlite3
import subprocess
import sys
import time
import unicodedata
from contextlib import closing, contextmanager

import numpy as np
import pytest
from support.stored import Store

from speckleqc import clock
from speckleqc.errors import DamagedResult
from speckleqc.settings.station import StorageSettings
from speckleqc.store import database, evidence, requests
from speckleqc.store.history import History, Query
from speckleqc.store.recovery import salvage
from speckleqc.store.recovery.salvaging import Salvaging
from speckleqc.store.resends import ResendOutbox
from speckleqc.store.retention import prune, prune_events

HOUR_S = 3600


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def history_ids(folder):
    return [entry.id for entry in History(folder).stream(Query())]


@contextmanager
def other_program(folder, *statements):
    """A process that has run these statements on the database, and keeps it open."""
    script = (
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[1], isolation_level=None); "
        "[c.execute(each).fetchall() for each in sys.argv[2:]]; print(flush=True); sys.stdin.read(); del c"
    )
    command = [sys.executable, "-c", script, folder / "station.db", *statements]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


@pytest.mark.parametrize("pattern", ["station.db", "station.db-wal", "station.db*", "*"])
@pytest.mark.parametrize("size", ["small", "large"])
def test_a_database_deleted_under_the_station_is_written_back(tmp_path, monkeypatch, pattern, size):
    with Store(tmp_path) as store:
        store.inspect(3)
        for path in tmp_path.glob(pattern):
            path.unlink()
        if size == "large":
            monkeypatch.setattr(database, "QUICK_COPY_BYTES", 0)
            monkeypatch.setattr(database, "COPY_STEP_PAGES", 3)
        trigger, saved = store.accept()
        store.finish(trigger)
        store.database.tend()
        store.ledger.flush()
        assert saved == (size == "small")
        assert list(store.health.alarms()) == ["database_missing"]
        assert history_ids(tmp_path) == [1, 2, 3, 4]
    with Store(tmp_path) as store:
        assert (store.inspect().id, store.waiting(), store.gaps()) == (5, [1, 2, 3, 4, 5], [])


def test_kept_images_show_that_ids_were_issued_if_the_database_and_id_file_are_both_gone(tmp_path):
    with Store(tmp_path) as store:
        evidence.keep(store.database, tmp_path, store.inspect(), {"speckle": np.zeros((9, 9), np.uint8)})
    for name in ("station.db", "ids"):
        (tmp_path / name).unlink()
    with Store(tmp_path) as store:
        assert store.inspect().id > 1
        assert list(store.health.alarms()) == ["database_missing"]


def test_a_database_put_over_the_running_one_is_set_aside(store, tmp_path):
    with store.database.transaction() as connection:
        connection.execute("VACUUM INTO ?", (str(tmp_path / "copy"),))
    store.inspect(2)
    (tmp_path / "copy").replace(tmp_path / "station.db")
    store.inspect()
    assert history_ids(tmp_path) == [1, 2, 3]
    assert len(list(tmp_path.glob("damaged/*/station.db"))) == 1


def test_a_lock_is_called_a_lock_and_holds_up_only_one_part(store, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_MS", 50)
    store.inspect()
    with other_program(tmp_path, "BEGIN EXCLUSIVE"):
        store.inspect(3)
        assert store.waiting() == [1, 2, 3, 4]
        ((code, message),) = store.health.alarms().items()
        assert code == "database_locked" and "locked by another program" in message
        with store.database.transaction() as connection:
            assert connection.execute("PRAGMA busy_timeout").fetchone() == (0,)
    store.ledger.flush()
    assert (history_ids(tmp_path), store.health.alarms()) == ([1, 2, 3, 4], {})


def test_a_reader_that_stays_cannot_make_the_log_grow_without_bound(store, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "MAX_LOG_BYTES", 5_000_000)  # SQLite itself lets it reach 4 MB
    store.inspect()
    log_bytes = []
    with other_program(tmp_path, "BEGIN", "SELECT count(*) FROM results"):
        for _ in range(40):
            store.inspect(5)
            log_bytes.append((tmp_path / "station.db-wal").stat().st_size)
            store.database.tend()
    store.inspect()
    assert 5_000_000 < max(log_bytes) < 5_500_000
    assert history_ids(tmp_path) == list(range(1, 203))
    assert [event.details["code"] for event in store.events("alarm", "alarm_cleared")] == [
        "database_held"
    ] * 2


def test_a_damaged_result_spoils_no_other_in_the_history_or_when_sent_again(store, tmp_path):
    store.inspect(3)
    with store.database.transaction() as connection:
        connection.execute("UPDATE payloads SET zlib_json = 'text' WHERE id = 2")
        connection.execute("INSERT INTO resends (channel, id) SELECT 'json', id FROM results")
    assert len(ResendOutbox(store.ledger, "json").after(0, 10)) == 2
    assert store.gaps() == [(2, 2, "damaged_database")]
    history = History(tmp_path)
    assert [bool(history.sound_result(each)) for each in (1, 2, 3)] == [True, False, True]
    with pytest.raises(DamagedResult, match="Result 2"):
        history.result(2)


def test_all_of_a_large_damaged_database_comes_back_even_across_a_restart(tmp_path, monkeypatch):
    with Store(tmp_path) as store:
        store.inspect(30, size=10)
        store.outbox.acknowledge(20)
        store.ledger.flush()
    with closing(sqlite3.connect(tmp_path / "station.db")) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'tallies'").fetchone()
    with (tmp_path / "station.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    monkeypatch.setattr(salvage, "FIRST_STEP_S", -1)
    monkeypatch.setattr("speckleqc.store.recovery.salvaging.STEP_S", -1)  # one result to a step
    with Store(tmp_path) as store:
        assert history_ids(tmp_path) == [30]
        Salvaging(store.database).step()
    with Store(tmp_path) as store:
        salvaging = Salvaging(store.database)
        for _ in range(30):
            salvaging.step()
        assert history_ids(tmp_path) == list(range(1, 31))
        assert (store.waiting(), ResendOutbox(store.ledger, "json").backlog()) == ([30], 9)
        assert not store.events("restore")


def test_an_alarm_comes_before_undelivered_results_go_and_another_when_they_do(store, tmp_path, monkeypatch):
    limits = StorageSettings(max_results_mb=5)
    while not store.health.alarms():
        store.inspect(size=100_000)
        prune(store.ledger, tmp_path, limits)
    assert (list(store.health.alarms()), store.gaps()) == (["outbox_filling"], [])
    last_id = store.inspect(15, size=100_000).id
    prune(store.ledger, tmp_path, limits)
    store.ledger.flush()
    assert list(store.health.alarms()) == ["outbox_filling", "results_dropped"]
    assert store.events("gap")[0].details["last_id"] == store.waiting()[0] - 1
    store.outbox.acknowledge(last_id)
    prune(store.ledger, tmp_path, limits)
    store.health.end_old_alarms()
    assert list(store.health.alarms()) == ["results_dropped"]
    later_s = time.monotonic() + HOUR_S
    monkeypatch.setattr(time, "monotonic", lambda: later_s)
    store.health.end_old_alarms()
    assert not store.health.alarms()


def test_what_a_format_is_owed_goes_only_when_the_station_runs_without_it(tmp_path):
    def owed():
        with closing(sqlite3.connect(tmp_path / "station.db")) as connection:
            return connection.execute("SELECT count(*) FROM outbox WHERE channel = 'sparkplug'").fetchone()[0]

    with Store(tmp_path, ("json", "sparkplug")) as store:
        store.inspect(2)
    with Store(tmp_path) as store:  # a reload that may yet be refused
        assert owed() == 2
        store.ledger.drop_other_formats()
        assert owed() == 0


def test_a_flapping_alarm_and_reused_part_ids_push_no_change_out_of_the_record(store):
    store.health.record("reference", "The zero changed", part_id=None)
    for _ in range(600):
        store.health.record("reference", "A part came again", part_id="pallet 7")
        store.health.alarm("broker", "Down")
        store.health.clear("broker")
    store.ledger.flush()
    prune_events(store.ledger, StorageSettings(max_results_mb=5))
    events = store.events()
    assert (len(events), events[0].message, events[-1].kind) == (501, "The zero changed", "alarm_cleared")


def test_carries_push_no_change_or_decision_out_of_the_record_or_the_report(store, tmp_path):
    store.health.record("reference", "The zero changed", part_id=None)
    store.health.record("decision", "Scrap", result_id=1, part_id="A-1")
    for number in range(600):
        store.health.record("reference", "Carried", carried=str(number))
        store.health.alarm("broker", "Down")
        store.health.clear("broker")
    store.ledger.flush()
    prune_events(store.ledger, StorageSettings(max_results_mb=5))
    assert [event.message for event in store.events()[:2]] == ["The zero changed", "Scrap"]
    listed = History(tmp_path).events(None, None, ["reference"], 200, carries=False)
    assert [event.message for event in listed] == ["The zero changed"]


def test_a_request_is_remembered_after_ten_thousand_others(store, tmp_path):
    trigger, _ = store.accept(request="first")
    with store.database.transaction() as connection:
        for number in range(10_500):
            requests.remember(connection, str(number), number, clock.Moment.now())
    prune(store.ledger, tmp_path, StorageSettings())
    assert store.ledger.recall("first") == (trigger.id, True)


@pytest.mark.parametrize("step_s", [24 * HOUR_S, -24 * HOUR_S])
@pytest.mark.parametrize("stepped", ["before", "after"])
def test_a_request_is_remembered_for_an_hour_whatever_the_wall_clock_does(
    store, tmp_path, monkeypatch, step_s, stepped
):
    def pass_time(wall_s, true_s):
        wall_s, true_s = time.time() + wall_s, time.clock_gettime(time.CLOCK_BOOTTIME) + true_s
        monkeypatch.setattr(time, "time", lambda: wall_s)
        monkeypatch.setattr(time, "clock_gettime", lambda _: true_s)

    pass_time(step_s * (stepped == "before"), 0)
    store.accept(request="r")
    pass_time(step_s * (stepped == "after") + 3500, 3500)
    prune(store.ledger, tmp_path, StorageSettings())
    assert store.ledger.recall("r") == (1, True)
    pass_time(200, 200)
    assert store.ledger.recall("r") is None
    prune(store.ledger, tmp_path, StorageSettings())
    with store.database.transaction() as connection:
        assert not connection.execute("SELECT 1 FROM requests").fetchall()


def test_a_moment_before_a_reboot_ages_even_if_the_clock_went_back():
    now = clock.Moment.now()
    assert clock.Moment(now.unix_s + 86400, "an earlier boot", 5).age_s >= now.uptime_s


KOREAN = "시편-7"
SPELLINGS = [KOREAN, unicodedata.normalize("NFD", KOREAN), f"{KOREAN}\r", f"\x02{KOREAN}\r\n", f" {KOREAN}\t"]


@pytest.mark.parametrize("typed", SPELLINGS)
def test_search_finds_a_part_however_its_id_was_spelled_and_keeps_the_spelling(store, tmp_path, typed):
    for part_id in (*SPELLINGS, f"{KOREAN}1", "시편- 7"):
        store.finish(store.accept(part_id=part_id)[0])
    history = History(tmp_path)
    assert [entry.part_id for entry in history.stream(Query(part_id=typed))] == SPELLINGS
    assert history.counts(Query(part_id=typed))["INVALID"] == len(SPELLINGS)
