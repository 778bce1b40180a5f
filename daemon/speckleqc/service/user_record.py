"""Puts changes of the page's users into the event record, also those made while the station was stopped."""

import json

from speckleqc.health import Health
from speckleqc.store.database import Database
from speckleqc.store.edits.users import Users

STATE = "users"


class UserRecord:
    def __init__(self, database: Database, health: Health) -> None:
        self._database, self._health = database, health
        self._users = Users(database.data_dir)
        self._known = database.json_state(STATE, dict[str, tuple[str, str]]) or {}

    def compare(self) -> None:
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
