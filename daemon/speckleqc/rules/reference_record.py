"""Puts each change of a reference on record, and remembers which recipes have had a standing one."""

from contextlib import suppress

from speckleqc.errors import StoreError
from speckleqc.health import Health
from speckleqc.records.event import STATION, Origin
from speckleqc.records.result import ReferenceName
from speckleqc.store import evidence
from speckleqc.store.database import DAMAGED, Database
from speckleqc.store.learned import Learned
from speckleqc.store.references import StoredReference
from speckleqc.store.schema import REFERENCED, UNKNOWN_REFERENCE


class ReferenceRecord:
    """Never raises. `part_id` is None for a standing reference."""

    def __init__(self, database: Database, health: Health) -> None:
        self._database = database
        self._health = health

    def keep(self, replaced: StoredReference) -> None:
        try:
            evidence.keep_replaced(self._database, replaced.name.id, replaced.image)
        except StoreError as error:
            self._health.count("images_not_stored")
            self._health.alarm("images", f"A replaced reference could not be kept. {error}")

    def taken(
        self, recipe: str, part_id: str | None, new: ReferenceName, old: ReferenceName | None, origin: Origin
    ) -> None:
        """A part's first reference changes nothing, so it is no event."""
        if part_id is None or old:
            self._announce(recipe, part_id, new.id, old.id if old else None, "has the new reference", origin)
        if part_id is None:
            self._remember(recipe, new.id)

    def in_use(self, recipe: str, reference: ReferenceName) -> None:
        """Notice a standing reference whose file was exchanged without a command."""
        with suppress(StoreError):
            if (known_id := self._database.state(_key(recipe))) == reference.id:
                return
            if known_id not in (None, UNKNOWN_REFERENCE):
                self._announce(recipe, None, reference.id, known_id, "finds on disk the reference", STATION)
            self._remember(recipe, reference.id)

    def lost(self, recipe: str) -> None:
        if not self.ever_taken(recipe):
            self._remember(recipe, UNKNOWN_REFERENCE)

    def renamed(self, old_recipe: str, new_recipe: str) -> None:
        """A new name must not let the next frame become the zero, nor a hidden half the usual part."""
        Learned(self._database.data_dir).copy_usual_parts(old_recipe, new_recipe)
        if self.ever_taken(old_recipe):
            self.lost(new_recipe)

    def ever_taken(self, recipe: str) -> bool:
        """After damage to the database nobody knows, so the answer is yes."""
        with suppress(StoreError):
            return bool(self._database.state(_key(recipe)) or self._database.state(DAMAGED))
        return True

    def _announce(
        self, recipe: str, part_id: str | None, new_id: str, old_id: str | None, verb: str, origin: Origin
    ) -> None:
        whose = f"Recipe {recipe!r}" if part_id is None else f"Part {part_id!r} of recipe {recipe!r}"
        message = f"{whose} {verb} {new_id}" + (f", which replaces {old_id}" if old_id else "")
        self._health.record(
            "reference", message, origin, recipe=recipe, part_id=part_id, reference=new_id, replaced=old_id
        )

    def _remember(self, recipe: str, reference_id: str) -> None:
        with suppress(StoreError):
            self._database.set_state(_key(recipe), reference_id)


def _key(recipe: str) -> str:
    return REFERENCED + recipe
