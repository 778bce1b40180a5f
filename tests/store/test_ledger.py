import sqlite3
from contextlib import closing

import numpy as np
import pytest
from support.stored import Store, unwritable

from speckleqc.errors import InputError
from speckleqc.settings.station import StorageSettings
from speckleqc.store import database, evidence, ledger
from speckleqc.store.folder import in_use, owning
from speckleqc.store.outbox import Outbox
from speckleqc.store.retention import prune

DAY_S = 86400


def test_a_result_waits_until_each_format_has_acknowledged_it(tmp_path):
    with Store(tmp_path, ("json", "sparkplug")) as store:
        store.inspect(3)
        store.outbox.acknowledge(2)
        store.ledger.flush()
    with Store(tmp_path, ("json", "sparkplug")) as store:
        assert store.waiting() == [3]
        assert Outbox(store.ledger, "sparkplug").backlog() == 3
        assert store.inspect().id == 4
        assert store.gaps() == []


def test_a_trigger_outlives_a_restart(tmp_path):
    with Store(tmp_path) as store:
        store.inspect()
        trigger, saved = store.accept()
    with Store(tmp_path) as store:
        assert saved
        assert store.ledger.unfinished() == [trigger]
        assert store.gaps() == []


def test_verdicts_go_on_while_the_disk_is_full_and_are_stored_afterwards(tmp_path):
    with Store(tmp_path) as store:
        store.inspect()
        with unwritable(store):
            trigger, saved = store.accept()
            store.finish(trigger)
            assert not saved
            assert store.waiting() == [1, 2]
            assert "disk" in store.health.alarms()
        store.ledger.flush()
        assert store.health.alarms() == {}
    with Store(tmp_path) as store:
        assert (store.waiting(), store.gaps()) == ([1, 2], [])


def test_a_crash_on_a_full_disk_reuses_no_id_and_answers_none_twice(tmp_path):
    with Store(tmp_path) as store:
        on_disk, _ = store.accept()
        with unwritable(store):
            store.finish(on_disk)
            store.inspect()
            store.accept()
    with Store(tmp_path) as store:
        assert store.ledger.unfinished() == []
        assert store.gaps() == [(1, 3, "unwritable_disk")]
        assert store.inspect().id == 4


def test_memory_for_unsaved_results_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "MAX_UNSAVED_BYTES", 6000)
    with Store(tmp_path) as store, unwritable(store):
        store.inspect(5)
        assert store.waiting() == [4, 5]
        assert store.gaps() == [(1, 3, "unwritable_disk")]
        assert store.health.counters()["results_not_stored"] == 3


def garble_middle(content):
    middle = len(content) // 2 // 4096 * 4096
    return content[:middle] + b"\xff" * 20_000 + content[middle + 20_000 :]


@pytest.mark.parametrize(
    ("damage", "fewest_kept"),
    [
        (lambda content: b"", 0),
        (lambda content: b"not a database" * 500, 0),
        (lambda content: content[: len(content) * 3 // 4], 40),
        (garble_middle, 40),
    ],
    ids=["empty", "overwritten", "truncated", "garbled"],
)
def test_a_damaged_database_is_set_aside_and_what_is_readable_is_kept(tmp_path, damage, fewest_kept):
    with Store(tmp_path) as store:
        store.inspect(100)
        store.outbox.acknowledge(10)
        store.ledger.flush()
    damaged = damage((tmp_path / "station.db").read_bytes())
    (tmp_path / "station.db").write_bytes(damaged)
    with Store(tmp_path) as store:
        kept = store.waiting()
        assert len(kept) >= fewest_kept
        for lost in set(range(11, 101)) - set(kept):
            assert any(
                first <= lost <= last and cause == "damaged_database" for first, last, cause in store.gaps()
            )
        assert min(kept, default=11) > 10
        assert store.inspect().id > 100
        assert "database_damaged" in store.health.alarms()
    assert [path.read_bytes() for path in tmp_path.glob("damaged/*/station.db")] == [damaged]


def test_damage_found_while_running_costs_only_the_damaged_result(tmp_path):
    with Store(tmp_path) as store:
        store.inspect(3)
        with store.database.transaction() as connection:
            connection.execute("UPDATE payloads SET zlib_json = x'00' WHERE id = 2")
        assert store.waiting() == [1, 3]
        assert store.inspect().id == 4
        assert store.waiting() == [1, 3, 4]
        assert store.gaps() == [(2, 2, "damaged_database")]
        assert list(store.health.alarms()) == ["result_damaged"]
        assert [event.details["first_id"] for event in store.events("gap")] == [2]
    assert not (tmp_path / "damaged").exists()


@pytest.mark.parametrize("table", ["results", "triggers", "state", "requests"])
def test_damage_that_the_first_check_misses_loses_no_backlog(tmp_path, monkeypatch, table):
    with Store(tmp_path) as store:
        store.inspect(20)
        with store.database.transaction() as connection:
            (page,) = connection.execute(
                "SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)
            ).fetchone()
    with (tmp_path / "station.db").open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    monkeypatch.setattr(database.Database, "_check", lambda self: None)
    with Store(tmp_path) as store:
        trigger, _ = store.accept(request="r")
        assert store.waiting() in ([], list(range(1, 21)))
        store.finish(trigger)
        assert store.waiting() == [*range(1, 21), trigger.id]
        assert "database_damaged" in store.health.alarms()


def test_an_unsaved_or_garbled_trigger_among_saved_ones_is_a_gap(tmp_path):
    with Store(tmp_path) as store:
        with unwritable(store):
            store.accept(request="r")
            assert store.ledger.recall("r") == (1, False)
        for _ in range(3):
            store.accept()
        store.ledger.flush()
        assert store.ledger.recall("r") == (1, True)
        with store.database.transaction() as connection:
            connection.execute("UPDATE triggers SET json = CAST(x'7bff' AS TEXT) WHERE id = 3")
    with Store(tmp_path) as store:
        assert [trigger.id for trigger in store.ledger.unfinished()] == [2, 4]
        assert store.gaps() == [(1, 1, "unwritable_disk"), (3, 3, "damaged_database")]


@pytest.mark.parametrize(("name", "cause"), [("station.db", "damaged_database"), ("ids", "restore")])
def test_a_deleted_file_reuses_no_id(tmp_path, name, cause):
    with Store(tmp_path) as store:
        store.inspect(3)
    (tmp_path / name).unlink()
    with Store(tmp_path) as store:
        new_id = store.inspect().id
        assert new_id > 3
        assert store.gaps()[-1][1:] == (new_id - 1, cause)


def test_a_newer_database_is_refused_and_left_untouched(tmp_path):
    with Store(tmp_path) as store:
        store.inspect()
    with closing(sqlite3.connect(tmp_path / "station.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = (tmp_path / "station.db").read_bytes()
    with pytest.raises(InputError, match="format 99"):
        Store(tmp_path)
    assert (tmp_path / "station.db").read_bytes() == before


def stored_ids(store):
    with store.database.transaction() as connection:
        return [row[0] for row in connection.execute("SELECT id FROM results")]


def test_age_takes_only_delivered_results_and_no_id_comes_back(tmp_path):
    with Store(tmp_path) as store:
        store.inspect(3, age_s=10 * DAY_S)
        store.outbox.acknowledge(2)
        prune(store.ledger, tmp_path, StorageSettings(max_age_days=5))
        assert stored_ids(store) == store.waiting() == [3]
        store.outbox.acknowledge(3)
        store.ledger.flush()
        prune(store.ledger, tmp_path, StorageSettings(max_age_days=5))
        assert stored_ids(store) == []
    with Store(tmp_path) as store:
        assert (store.inspect().id, store.gaps()) == (4, [])


def test_a_full_outbox_drops_its_oldest_and_reports_them(tmp_path):
    with Store(tmp_path) as store:
        store.inspect(80, size=100_000)
        prune(store.ledger, tmp_path, StorageSettings(max_results_mb=5))
        first = store.waiting()[0]
        assert 30 < first < 45
        assert store.waiting() == list(range(first, 81))
        assert store.gaps() == [(1, first - 1, "full_outbox")]


def test_images_stay_within_their_bytes_newest_last(tmp_path):
    with Store(tmp_path) as store:
        for _ in range(5):
            evidence.keep(
                store.database, tmp_path, store.inspect(), {"speckle": np.zeros((1000, 1000), np.uint8)}
            )
        prune(store.ledger, tmp_path, StorageSettings(max_images_mb=2.5))
    assert sorted(path.name for path in tmp_path.rglob("*.tif")) == ["4-speckle.tif", "5-speckle.tif"]


def test_two_daemons_cannot_share_a_folder(tmp_path):
    with owning(tmp_path):
        assert in_use(tmp_path)
        with pytest.raises(InputError, match="Another speckleqc"), owning(tmp_path):
            pass
    assert not in_use(tmp_path)


def test_the_backlog_is_counted_across_blocks_of_ids(tmp_path):
    with Store(tmp_path) as store:
        store.ledger.last_id = 995
        store.inspect(10, size=1)
        for delivered_id in (0, 998, 999, 1000, 1005):
            store.outbox.acknowledge(delivered_id)
            assert store.outbox.backlog() == len(store.waiting()) == min(10, 1005 - delivered_id)
