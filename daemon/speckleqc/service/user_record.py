"""Puts changes of the page's users into the event record, also those made while the station was stopped."""

import json
from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.store.database import Database
from speckleqc.store.edits.users import Users
from speckleqc.worker import Worker

STATE = "users"
EVERY_S = 1


class UserRecord(Worker):
    def __init__(self, database: Database, health: Health) -> None:
        super().__init__("users")
        self._database, self._health = database, health
        self._users = Users(database.data_dir)
        self._known = database.json_state(STATE, dict[str, tuple[str, str]]) or {}

    def run(self) -> None:
        while not self.stopping.wait(EVERY_S):
            with suppress(StoreError):  # the login page explains a damaged file
                self._compare()

    def _compare(self) -> None:
        listed = self._users.read()
        now: dict[str, tuple[str, str]] = {
            user.name: (user.role, user.changed) for user in listed.users.values()
        }
        if now == self._known:
            return
        self._database.set_state(STATE, json.dumps(now))
        for name in sorted(now.keys() | self._known.keys()):
            if now.get(name) != self._known.get(name):
                role = now[name][0] if name in now else None
                change = f"has a new login as {role}" if role else "was removed"
                self._health.record(
                    "user", f"User {name!r} {change}", listed.changed_by, name=name, role=role
                )
        self._known = now
