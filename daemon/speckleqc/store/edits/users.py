"""Who may log in to the page. One file, which the command line writes and the daemon reads."""

import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from argon2 import PasswordHasher
from pydantic import Field

from speckleqc.errors import InputError, StoreError
from speckleqc.records import Record, time_text
from speckleqc.records.event import STATION, Origin
from speckleqc.store.folder import editing, replacing

FOLDER = "logins"  # not in a backup, as a restore would bring removed users back
MAX_NAME = 64
MIN_PASSWORD, MAX_PASSWORD = 10, 200

Role = Literal["operator", "engineer"]


class User(Record):
    name: str
    role: Role
    password_hash: str  # Argon2id
    changed: str  # the time


class UserList(Record):
    version: Literal[1] = 1
    users: dict[str, User] = Field(default_factory=dict)  # by `user_key`
    changed_by: Origin = STATION


def user_key(name: str) -> str:
    """A tablet's keyboard adds a capital and a space by itself."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def as_typed(password: str) -> bytes:
    """The same on keyboards that compose accents and on those that do not."""
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


class Users:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._path = data_dir / FOLDER / "users.json"

    def read(self) -> UserList:
        try:
            return UserList.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return UserList()
        except OSError as error:
            raise StoreError(f"Cannot read {self._path}: {error.strerror}. Check its owner.") from None
        except ValueError:
            raise StoreError(
                f"{self._path} is damaged, or from a newer release. Delete it and add the users again."
            ) from None

    def add(self, name: str, role: Role, password: str, origin: Origin) -> None:
        """A user of the same name is replaced."""
        if not 0 < len(name.strip()) <= MAX_NAME or not name.isprintable():
            raise InputError(
                f"{name[:MAX_NAME]!r} cannot be a name. Give 1 to {MAX_NAME} visible characters."
            )
        if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
            raise InputError(f"A password needs {MIN_PASSWORD} to {MAX_PASSWORD} characters. Choose another.")
        if len(set(password)) < 5 or user_key(password) == user_key(name) or password.isdigit():
            raise InputError("That password is too easy to guess. Choose another, such as three words.")
        hashed = PasswordHasher().hash(as_typed(password))
        with self._changing(origin) as users:
            users[user_key(name)] = User(
                name=name.strip(), role=role, password_hash=hashed, changed=time_text(time.time())
            )

    def remove(self, name: str, origin: Origin) -> None:
        with self._changing(origin) as users:
            if not users.pop(user_key(name), None):
                raise InputError(f"There is no user {name!r}. 'speckleqc user list' shows the names.")

    @contextmanager
    def _changing(self, origin: Origin) -> Iterator[dict[str, User]]:
        with editing(self._data_dir, self._path.parent, 0o700):
            users = dict(self.read().users)
            yield users
            with replacing(self._path) as file:
                file.write(UserList(users=users, changed_by=origin).to_json().encode())
