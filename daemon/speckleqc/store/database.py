"""The daemon's one connection to SQLite, which outlives a full disk and a damaged or deleted file."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from speckleqc.errors import DatabaseLocked, StoreError
from speckleqc.health import Health
from speckleqc.store import schema
from speckleqc.store.folder import set_aside, sync
from speckleqc.store.recovery.salvage import salvage
from speckleqc.store.schema import log_path, sidecars

CHECK_S = 1.0  # start-up checks as much of the file as fits in this; later damage shows on use
NEW = "new"  # this state stands from when the tables are made until the ledger has taken them over
DAMAGED = "damaged"  # this state stands for good once the database may have lost rows
RESTORED = "restored"  # this state holds who restored a backup, until the station has started on it
LOCK_WAIT_MS = 2000
MAX_LOG_BYTES = 16_000_000
QUICK_COPY_BYTES = 100_000_000  # a larger database is copied only by `tend`, while parts go on
COPY_STEP_PAGES = 1000

T = TypeVar("T")


class Database:
    def __init__(self, data_dir: Path, health: Health) -> None:
        self.lock = threading.RLock()
        self.data_dir = data_dir
        self._path = data_dir / schema.FILE_NAME
        self._log_path = log_path(self._path)
        self._health = health
        self._lock_wait_ms = LOCK_WAIT_MS
        self._copying = self._closed = False
        self.existed = self._path.exists()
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
            if self._closed:
                raise StoreError("The station is stopping.")
            try:
                if self._inodes() != self._opened_inodes:
                    self._bring_back(durable=durable)
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._connection.execute(f"PRAGMA busy_timeout = {self._lock_wait_ms}")
                changes_before = self._connection.total_changes
                with self._connection:
                    yield self._connection
                if self._connection.total_changes > changes_before:
                    self._lock_wait_ms = LOCK_WAIT_MS
            except sqlite3.Error as error:
                if is_lock(error):  # a lock that lasts must not hold up every part
                    self._lock_wait_ms = 0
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
            connection.execute(schema.SET_STATE, (key, value))

    def keep_recipes(self, contents: Mapping[str, str]) -> None:
        """Store each recipe's text under its digest, by which results name it."""
        with self.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO recipes VALUES (?, ?)", contents.items())

    def tend(self) -> None:
        """Move to a fresh file if this one was deleted, or a reader makes its log grow. Raises StoreError."""
        with self.transaction() as connection:
            held_bytes = 0
            if _size(self._log_path) > MAX_LOG_BYTES:
                _, logged, moved = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                held_bytes = (logged - moved) * connection.execute("PRAGMA page_size").fetchone()[0]
        if held_bytes > MAX_LOG_BYTES / 2:
            self._health.alarm(
                "database_held", f"Another program keeps reading {self._path}, so its log grows. Close it."
            )
        else:
            self._health.clear("database_held")
        # The reader keeps the old file. A large one is copied less often: when its log is as large.
        outgrown = held_bytes > MAX_LOG_BYTES / 2 and _size(self._log_path) > _size(self._path)
        if outgrown or self._inodes() != self._opened_inodes:
            self._copy_anew()

    def close(self) -> None:
        with self.lock:
            self._closed = True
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
        connection = sqlite3.connect(self._path, check_same_thread=False, timeout=LOCK_WAIT_MS / 1000)
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA journal_mode = WAL")  # a restored backup is not
        connection.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
        schema.migrate(connection, schema.version_of(connection, self._path))
        self._opened_inodes = self._inodes()
        return connection

    def _inodes(self) -> tuple[int, int] | None:
        try:
            return self._path.stat().st_ino, self._log_path.stat().st_ino
        except OSError:
            return None

    def _bring_back(self, *, durable: bool) -> None:
        """The open connection still has all that the deleted file held."""
        if self._bytes() < QUICK_COPY_BYTES and not self._copying:
            with suppress(StoreError):  # `tend` tries again
                self._copy_anew()
        if durable and self._inodes() != self._opened_inodes:
            raise StoreError(
                f"{self._path} was deleted, and is not written back yet. That needs free disk space."
            )

    def _copy_anew(self) -> None:
        """Go on in a copy of the open database. Other threads work between the steps."""

        def between_steps(_status: int, remaining: int, _total: int) -> None:
            if remaining:
                self.lock.release()
                time.sleep(0.001)
                self.lock.acquire()

        with self.lock:
            if self._inodes() != self._opened_inodes:
                self._health.alarm(
                    "database_missing",
                    f"{self._path} was deleted or exchanged while the station ran. The station writes it "
                    "back, with all its results. Find out what did it; a restart clears this alarm.",
                )
            self._copying = True
            try:
                self.data_dir.mkdir(parents=True, exist_ok=True)
                if shutil.disk_usage(self.data_dir).free < self._bytes():
                    raise OSError("there is no room for a copy of it")
                partial = self._partial()
                with closing(sqlite3.connect(partial)) as copy:
                    self._connection.backup(copy, pages=COPY_STEP_PAGES, progress=between_steps)
                if self._path.exists() and self._path.stat().st_ino != (self._opened_inodes or (0,))[0]:
                    set_aside(self.data_dir, self._path)  # someone else's file
                self._connection.close()
                self._put_in_place(partial)
                self._connection = self._connect()
            except (sqlite3.Error, OSError) as error:
                raise self._failure(error) from error
            finally:
                self._copying = False

    def _bytes(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return int(self._connection.execute(query).fetchone()[0])

    def _partial(self) -> Path:
        partial = self._path.with_name("partial.db")
        for stale in (partial, *sidecars(partial)):
            stale.unlink(missing_ok=True)
        return partial

    def _put_in_place(self, partial: Path) -> None:
        for stale in sidecars(self._path):
            stale.unlink(missing_ok=True)
        partial.replace(self._path)
        sync(self.data_dir)

    def _make(self) -> None:
        """Under another name first, so that a crash leaves no half-made file to be taken for damage."""
        partial = self._partial()
        with closing(sqlite3.connect(partial)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            schema.migrate(connection, 0)
            with connection:
                connection.execute("INSERT INTO state VALUES (?, 'yes')", (NEW,))
        self._put_in_place(partial)

    def _recover(self, error: sqlite3.Error) -> None:
        """Replace a damaged file. If the disk was too full for a new one before, try again."""
        if self._copying:  # the copy meets the same damage, and ends
            return
        try:
            if _is_damage(error):
                self._connection.close()
                self._connection = self._replace(error)
            elif isinstance(error, sqlite3.ProgrammingError) and "closed database" in str(error):
                self._connection = self._connect()
        except (sqlite3.Error, OSError) as failure:
            raise self._failure(failure) from failure

    def _replace(self, error: Exception) -> sqlite3.Connection:
        folder = set_aside(self._path.parent, self._path, *sidecars(self._path))
        connection = self._connect()
        with connection:
            connection.execute("INSERT INTO state VALUES (?, ?)", (DAMAGED, folder.name))
        salvage(folder, connection)
        self._health.alarm(
            "database_damaged",
            f"The database was damaged ({error}) and is now in {folder}. Its readable results are copied "
            "into a new one. Check the disk; a restart clears this alarm.",
        )
        return connection

    def _failure(self, error: Exception) -> StoreError:
        if is_lock(error):
            return locked(self._path)
        return StoreError(
            f"Cannot use {self._path}: {error}. Free some disk space, or make the folder writable."
        )


def is_new(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM state WHERE key = ?", (NEW,)).fetchone())


def is_lock(error: Exception) -> bool:
    return isinstance(error, sqlite3.OperationalError) and "locked" in str(error)


def locked(path: Path) -> DatabaseLocked:
    return DatabaseLocked(f"{path} is locked by another program, such as sqlite3. Close that program.")


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0


def _is_damage(error: Exception) -> bool:
    # A full, read-only or busy disk raises a subclass; a malformed file raises this very class.
    return type(error) in (sqlite3.DatabaseError, UnicodeDecodeError)
