"""A station's recipes, and which of them the next part gets."""

import threading
import unicodedata
from collections.abc import Mapping
from contextlib import suppress

from speckleqc.errors import Refused, StoreError
from speckleqc.health import Health
from speckleqc.inspection.inspector import Inspector
from speckleqc.records.event import Origin
from speckleqc.records.reasons import Reason
from speckleqc.rules.process_alarms import copy_baseline
from speckleqc.rules.recipe_choice import Choice, Listed
from speckleqc.rules.reference_record import ReferenceRecord
from speckleqc.store.database import DAMAGED, Database

CHOICE = "recipe choice"
CHOOSE = 'Send {"command": "recipe", "name": ...}, or write the recipe register of the PLC.'


class RecipeBook:
    """The choice survives edits and restarts. Where it cannot be followed, no recipe is chosen in its place.

    `inspectors` and `files` are by recipe number.
    """

    def __init__(
        self,
        inspectors: Mapping[int, Inspector],
        files: Mapping[int, str],
        database: Database,
        health: Health,
    ) -> None:
        self._lock = threading.RLock()
        self._database = database
        self._health = health
        self._on_record = database.json_state(CHOICE, Choice)
        self._lost = not self._on_record and bool(database.state(CHOICE) or database.state(DAMAGED))
        self.doubt: Reason | None = None  # while no recipe is chosen; `current` is then only a stand-in
        self.load(inspectors, files)

    def vet(self, inspectors: Mapping[int, Inspector], files: Mapping[int, str]) -> None:
        """Refuse new recipes among which the chosen one cannot be found."""
        if not self.doubt and not self._follow(_listed(inspectors, files)):
            raise Refused(
                f"The chosen recipe '{self.current.name.name}' is gone, or its name has moved to another "
                "recipe's file. Choose another recipe first, or undo the change."
            )

    def load(self, inspectors: Mapping[int, Inspector], files: Mapping[int, str]) -> None:
        """The stored choice stays until `put_on_record`, as the station may yet fail to start with these."""
        with self._lock:
            self.inspectors = inspectors
            self.names = {number: each.name.name for number, each in inspectors.items()}
            self._recipes = _listed(inspectors, files)
            for old, new in self._on_record.renamed(self._recipes) if self._on_record else ():
                ReferenceRecord(self._database, self._health).renamed(old, new)
                copy_baseline(self._database, old, new)
            with suppress(StoreError):  # `keep_saved` tries again
                self._save_contents()
            if name := self._follow(self._recipes):
                self._choose(name)
            else:
                self._choose_none()

    def put_on_record(self, origin: Origin) -> None:
        """Record and store what `load` changed."""
        with self._lock:
            if not self.doubt:
                self._announce(Choice(chosen=self.current.name.name, recipes=self._recipes), origin)
            with suppress(StoreError):
                self.keep_saved()

    def select(self, name: str, origin: Origin) -> None:
        """Raises Refused or StoreError, and then changes nothing."""
        name = unicodedata.normalize("NFC", name)  # as a recipe's own is
        with self._lock:
            if name not in self.names.values():
                raise Refused(
                    f"No recipe is named '{name}'. This station has: {', '.join(self.names.values())}."
                )
            choice = Choice(chosen=name, recipes=self._recipes)
            self._save(choice)
            self._announce(choice, origin)
            self._choose(name)

    def is_chosen(self, name: str) -> bool:
        return not self.doubt and self.current.name.name == unicodedata.normalize("NFC", name)

    def keep_saved(self) -> None:
        """Store the choice if a full disk or damage kept it out of the database. Raises StoreError."""
        with self._lock:
            if self._on_record and self._database.json_state(CHOICE, Choice) != self._on_record:
                self._save(self._on_record)

    def _follow(self, recipes: list[Listed]) -> str | None:
        if self._on_record:
            return self._on_record.follow(recipes)
        return None if self._lost and len(recipes) > 1 else recipes[0].name

    def _choose(self, name: str) -> None:
        self.number = next(number for number, each in self.names.items() if each == name)
        self.current = self.inspectors[self.number]
        self.doubt = None
        self._health.clear("no_recipe")

    def _choose_none(self) -> None:
        why = "The database has lost which recipe was chosen"
        if self._on_record:
            why = f"The chosen recipe '{self._on_record.chosen}' is gone, or has changed files with another"
        self.doubt = Reason(code="no_recipe", message=f"{why}, so no part is judged. {CHOOSE}")
        self.number, self.current = 0, self.inspectors[1]
        self._health.alarm("no_recipe", self.doubt.message)

    def _announce(self, choice: Choice, origin: Origin) -> None:
        before, self._on_record = self._on_record, choice
        new, old = choice.listed(choice.chosen), before.listed(before.chosen) if before else None
        for edited, was in before.edits(choice.recipes) if before else ():
            if edited != new:
                self._record(edited, was, origin, chosen=False)
        if self.doubt or (old and (old.name != new.name or old.digest not in (None, new.digest))):
            self._record(new, old, origin, chosen=True)

    def _record(self, new: Listed, old: Listed | None, origin: Origin, *, chosen: bool) -> None:
        message = f"Parts are now judged by recipe {new}" if chosen else f"The station has the recipe {new}"
        self._health.record(
            "recipe",
            message + (f", in place of {old}" if old else ""),
            origin,
            recipe=new.name,
            digest=new.digest,
            chosen=chosen,
            replaced=old.name if old else None,
            replaced_digest=old.digest if old else None,
        )

    def _save(self, choice: Choice) -> None:
        self._save_contents()
        self._database.set_state(CHOICE, choice.to_json())

    def _save_contents(self) -> None:
        self._database.keep_recipes(
            {each.recipe.digest: each.recipe.content for each in self.inspectors.values()}
        )


def _listed(inspectors: Mapping[int, Inspector], files: Mapping[int, str]) -> list[Listed]:
    return [
        Listed(name=each.name.name, digest=each.name.digest, file=files[number])
        for number, each in sorted(inspectors.items())
    ]
