"""The reader against a plain filter over the same rows, and on databases that it cannot use."""

import sqlite3
import subprocess
import sys
import tempfile
import unicodedata
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.figures import figure, result_of, store_results

from speckleqc.errors import InputError, StoreError
from speckleqc.health import Health
from speckleqc.store import schema
from speckleqc.store.database import Database
from speckleqc.store.history import Entry, History, Query

VERDICTS = ("PASS", "FAIL", "INVALID")


def fill(folder, entries):
    database = Database(folder, Health())
    with database.transaction() as connection:
        connection.executemany(f"INSERT INTO results VALUES ({', '.join('?' * len(Entry._fields))})", entries)
    return database


def entry(result_id, time_s=0.0, part_id=None, verdict="PASS", recipe="a"):
    return Entry(result_id, time_s, part_id, verdict, "live", recipe, "digest", None, "", *[None] * 5)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Ids with a gap, a clock that steps back, and the oldest results pruned."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("data")
    entries = [
        entry(
            number,
            float(number if number < 2500 else number - 1700),
            "same" if number % 2 else f"P{number % 7}",
            str(rng.choice(VERDICTS, p=[0.95, 0.048, 0.002])),
            "b" if 1900 < number < 2100 else "a",
        )
        for number in [*range(1, 3300), *range(5990, 7001)]
    ]
    with closing(fill(folder, entries)) as database, database.transaction() as connection:
        connection.execute("DELETE FROM results WHERE id <= 1200")
    return History(folder), entries[1200:]


moments = st.integers(-1, 8).map(lambda n: n * 1000) | st.integers(0, 7100)
queries = st.builds(
    Query,
    part_id=st.sampled_from([None, None, None, "same", "P3", "%"]),
    verdicts=st.lists(st.sampled_from(VERDICTS), max_size=2),
    recipe=st.sampled_from([None, None, "a", "b"]),
    since_s=st.none() | moments,
    until_s=st.none() | moments,
    first_id=st.just(0) | moments,
    last_id=st.just(10**30) | moments,
)


@given(queries, st.sampled_from([1, 20, 1500]))
def test_every_search_equals_a_plain_filter(stored, query, limit):
    history, entries = stored
    wanted = [
        each
        for each in entries
        if query.first_id <= each.id <= query.last_id
        and query.part_id in (None, each.part_id)
        and query.recipe in (None, each.recipe)
        and each.verdict in (query.verdicts or VERDICTS)
        and (query.since_s is None or each.time_s >= query.since_s)
        and (query.until_s is None or each.time_s < query.until_s)
    ]
    assert list(history.stream(query)) == wanted
    assert history.find(query, limit) == wanted[::-1][:limit]
    assert history.counts(query) == {v: sum(each.verdict == v for each in wanted) for v in VERDICTS}


def test_a_paused_stream_holds_no_transaction_and_ends_at_its_first_newest(tmp_path):
    with closing(fill(tmp_path, map(entry, range(1, 2500)))) as database:
        stream = History(tmp_path).stream(Query())
        assert next(stream).id == 1
        with database.transaction() as connection:
            connection.execute(
                f"INSERT INTO results VALUES ({', '.join('?' * len(Entry._fields))})", entry(2500)
            )
        with database.transaction() as connection:
            assert connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone() == (0, 0, 0)
        assert list(stream)[-1].id == 2499
        assert History(tmp_path).find(Query(), 1)[0].id == 2500


def test_reading_a_stopped_station_leaves_no_file(tmp_path):
    fill(tmp_path, [entry(1)]).close()
    assert History(tmp_path).counts(Query())["PASS"] == 1
    assert [path.name for path in tmp_path.iterdir()] == [schema.FILE_NAME]


def test_missing_newer_and_damaged_databases_are_told_apart(tmp_path):
    history, path = History(tmp_path), tmp_path / schema.FILE_NAME
    with pytest.raises(InputError, match="no history"):
        history.find(Query(), 1)
    fill(tmp_path, []).close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="format 99"):
        history.find(Query(), 1)
    for content in (b"", b"rubbish" * 1000):
        path.write_bytes(content)
        with pytest.raises(StoreError, match="damaged"):
            history.find(Query(), 1)
        assert path.read_bytes() == content


READER = """
import os, pathlib, sys
from speckleqc.store.history import History, Query
if os.getuid() == 0:
    os.setuid(65534)
print(History(pathlib.Path(sys.argv[1])).counts(Query())["PASS"])
"""


@pytest.mark.parametrize("running", [True, False])
def test_a_user_who_cannot_write_the_folder_can_read(running):
    with tempfile.TemporaryDirectory() as name, closing(fill(Path(name), [entry(1), entry(2)])) as database:
        if not running:
            database.close()
        for path in Path(name).iterdir():
            path.chmod(0o444)
        Path(name).chmod(0o555)
        assert subprocess.check_output([sys.executable, "-c", READER, name], text=True) == "2\n"


def test_tags_are_searched_with_any_other_condition_and_go_with_their_result(tmp_path):
    def tags(n):
        return {"shift": "AB"[n % 2], "로트": f"'{n // 1200}"}

    results = [result_of(figure(n % 3), result_id=n, tags=tags(n), part_id=f"P{n % 5}") for n in range(2500)]
    history = History(tmp_path)
    with closing(Database(tmp_path, Health())) as database:
        store_results(database, results)
        for more, test in (({}, lambda n: True), ({"verdicts": ["FAIL"]}, lambda n: n % 3 == 2),
                           ({"part_id": "P1"}, lambda n: n % 5 == 1)):  # fmt: skip
            query = Query(tags={"shift": "B", unicodedata.normalize("NFD", "로트"): "'1 "}, **more)
            wanted = [n for n in range(1201, 2400, 2) if test(n)]
            assert [each.id for each in history.stream(query)] == wanted
            assert sum(history.counts(query).values()) == len(wanted)
            (newest,) = history.find_measured(query, 1)
            assert (newest.figures, newest.tags) == (results[wanted[-1]].figures, results[wanted[-1]].tags)
        with database.transaction() as connection:
            connection.execute("DELETE FROM results")
            assert connection.execute("SELECT id FROM tags UNION SELECT id FROM figures").fetchall() == []
