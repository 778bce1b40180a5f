"""The daemon's one connection to SQLite, which outlives a full disk and a damaged file."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.store import schema
from speckleqc.store.folder import set_aside, sync_folder
from speckleqc.store.salvage import salvage

CHECK_S = 1.0  # start-up checks as much of the file as fits in this; later damage shows on use
NEW = "new"  # this state stands from when the tables are made until the ledger has taken them over

T = TypeVar("T")


class Database:
    def __init__(self, data_dir: Path, health: Health) -> None:
        self.lock = threading.RLock()
        self.data_dir = data_dir
        self._path = data_dir / schema.FILE_NAME
        self._health = health
        try:
            try:
                self._check()
                self._connection = self._connect()
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if not _is_damage(error):
                    raise
                self._connection = self._replace(error)
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error

    @contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing; raises StoreError. Only a durable one is sure to survive a power cut."""
        with self.lock:
            try:
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                with self._connection:
                    yield self._connection
            except sqlite3.Error as error:
                self._recover(error)
                raise self._failure(error) from error

    def state(self, key: str) -> str | None:
        with self.transaction() as connection:
            row = connection.execute("SELECT value FROM state WHERE key = ?", (key,)).fetchone()
        return str(row[0]) if row else None

    def json_state(self, key: str, kind: type[T]) -> T | None:
        """None also for a value that is garbled."""
        with suppress(ValueError):
            return TypeAdapter(kind).validate_json(self.state(key) or "")
        return None

    def set_state(self, key: str, value: str) -> None:
        with self.transaction(durable=True) as connection:
            connection.execute("REPLACE INTO state VALUES (?, ?)", (key, value))

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    def _check(self) -> None:
        """Read-only, so that a newer or damaged file is left as it was found."""
        if not self._path.exists():
            return
        deadline_s = time.monotonic() + CHECK_S
        with closing(schema.open_read_only(self._path)) as connection:
            if not schema.version_of(connection, self._path):
                raise sqlite3.DatabaseError("it holds no tables")
            connection.set_progress_handler(lambda: time.monotonic() > deadline_s, 1000)
            try:
                finding = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
            except sqlite3.OperationalError:
                if time.monotonic() > deadline_s:
                    return
                raise
        if finding != "ok":
            raise sqlite3.DatabaseError("its pages do not fit together")

    def _connect(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._make()
        connection = sqlite3.connect(self._path, check_same_thread=False, timeout=2)
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA journal_mode = WAL")  # a restored backup is not
        connection.execute("PRAGMA journal_size_limit = 16000000")
        schema.migrate(connection, schema.version_of(connection, self._path))
        return connection

    def _make(self) -> None:
        """Under another name first, so that a crash leaves no half-made file to be taken for damage."""
        partial = self._path.with_name("partial.db")
        for stale in (partial, *_sidecars(partial), *_sidecars(self._path)):
            stale.unlink(missing_ok=True)
        with closing(sqlite3.connect(partial)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            schema.migrate(connection, 0)
            with connection:
                connection.execute("INSERT INTO state VALUES (?, 'yes')", (NEW,))
        partial.rename(self._path)
        sync_folder(self._path.parent)

    def _recover(self, error: sqlite3.Error) -> None:
        """Replace a damaged file. If the disk was too full for a new one before, try again."""
        try:
            if _is_damage(error):
                self._connection.close()
                self._connection = self._replace(error)
            elif isinstance(error, sqlite3.ProgrammingError) and not self._path.exists():
                self._connection = self._connect()
        except (sqlite3.Error, OSError) as failure:
            raise self._failure(failure) from failure

    def _replace(self, error: Exception) -> sqlite3.Connection:
        folder = set_aside(self._path.parent, self._path, *_sidecars(self._path))
        connection = self._connect()
        with connection:
            connection.execute("INSERT INTO state VALUES ('damaged', ?)", (folder.name,))
        kept = salvage(folder / schema.FILE_NAME, connection)
        self._health.alarm(
            "database_damaged",
            f"The database was damaged ({error}) and is now in {folder}. {kept} results were recovered into "
            "a new one. Check the disk; a restart clears this alarm.",
        )
        return connection

    def _failure(self, error: Exception) -> StoreError:
        return StoreError(
            f"Cannot use {self._path}: {error}. Free some disk space, or make the folder writable."
        )


def is_new(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM state WHERE key = ?", (NEW,)).fetchone())


def _sidecars(path: Path) -> tuple[Path, Path]:
    return Path(f"{path}-wal"), Path(f"{path}-shm")


def _is_damage(error: Exception) -> bool:
    # A full, read-only or busy disk raises a subclass; a malformed file raises this very class.
    return type(error) in (sqlite3.DatabaseError, UnicodeDecodeError)
