"""A station's recipes, and which of them the next part gets."""

import json
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from speckleqc.errors import Refused, StoreError
from speckleqc.pipeline.inspector import Inspector
from speckleqc.store.database import Database


class RecipeBook:
    """The choice survives a restart, unless the station file has since named another first recipe."""

    def __init__(self, inspectors: Mapping[int, Inspector], database: Database) -> None:
        self._database = database
        self._first = self._chosen = ""
        with suppress(ValueError):
            self._first, self._chosen = json.loads(database.state("recipe") or "")
        self.load(inspectors)

    def load(self, inspectors: Mapping[int, Inspector]) -> None:
        with self._database.lock:
            self.inspectors = inspectors
            self.names = {number: each.name.name for number, each in inspectors.items()}
            if self._first != self.names[1] or self._chosen not in self.names.values():
                self._first = self._chosen = self.names[1]
            self._choose(self._chosen)
            with suppress(StoreError):
                self._save(self._chosen)

    def select(self, name: str) -> None:
        name = unicodedata.normalize("NFC", name)  # as a recipe's own is
        with self._database.lock:
            if name not in self.names.values():
                raise Refused(
                    f"No recipe is named '{name}'. This station has: {', '.join(self.names.values())}."
                )
            self._save(name)
            self._choose(name)

    def _choose(self, name: str) -> None:
        self._chosen = name
        self.number = next(number for number, each in self.names.items() if each == name)
        self.current = self.inspectors[self.number]

    def _save(self, chosen: str) -> None:
        contents = [(each.recipe.digest, each.recipe.content) for each in self.inspectors.values()]
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR IGNORE INTO recipes VALUES (?, ?)", contents)
        self._database.set_state("recipe", json.dumps([self._first, chosen]))
