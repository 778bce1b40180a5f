"""The tags that every part gets until they are changed. They survive a restart."""

import json

from speckleqc.errors import Refused
from speckleqc.health import Health
from speckleqc.records.event import Origin
from speckleqc.records.tags import MAX_TAGS, changed, tags_text
from speckleqc.store.database import Database

_KEY = "tags"


class StandingTags:
    def __init__(self, database: Database, health: Health) -> None:
        self._database = database
        self._health = health
        self.current = database.json_state(_KEY, dict[str, str]) or {}

    def change(self, changes: dict[str, str], origin: Origin) -> None:
        """Raises Refused, or StoreError if a restart would bring the old tags back."""
        tags = changed(self.current, changes)
        if len(tags) > MAX_TAGS:
            raise Refused(
                f"That would set {len(tags)} tags, and a station holds {MAX_TAGS}. "
                "Take some away by giving each an empty value."
            )
        if tags != self.current:
            self._database.set_state(_KEY, json.dumps(tags))
            self.current = tags
            message = f"The tags are now {tags_text(tags)!r}" if tags else "No tags are set now"
            self._health.record("tags", message, origin, tags={**tags})
