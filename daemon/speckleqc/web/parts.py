"""Results with their images, from memory while they are the newest and from the history after that."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from speckleqc.errors import SpeckleError
from speckleqc.images import Image
from speckleqc.pictures import Settings
from speckleqc.records.early_figures import with_figures
from speckleqc.records.result import Result
from speckleqc.store.history import History, Query
from speckleqc.web.watch import WatchedLine, WatchedPart

FEATURE_EVERY_S = 8  # drawing a part takes about half a second of a core


@dataclass(frozen=True)
class ShownPart:
    result: Result
    images: Mapping[str, Image | Path]  # by role
    recipe: Settings

    @cached_property
    def listed(self) -> Result:
        """The result, with figures even if it is too old to have any."""
        return with_figures(self.result, self.recipe)


class Parts:
    def __init__(self, line: WatchedLine, history: History) -> None:
        self._line = line
        self._history = history
        # Most passes keep no images, so these are held until every browser has had its pictures.
        self._featured: deque[WatchedPart] = deque(maxlen=2)
        self._feature_due_s = 0.0

    def featured(self) -> ShownPart | None:
        """The newest part, but the same for every browser for a while, so that it is drawn once."""
        latest, now_s = self._line.latest, time.monotonic()
        if not latest:
            newest = self._history.find(Query(), 1)
            return self.get(newest[0].id) if newest else None
        if not self._featured or (now_s >= self._feature_due_s and latest is not self._featured[-1]):
            self._feature_due_s = now_s + FEATURE_EVERY_S
            self._featured.append(latest)
        return self.get(self._featured[-1].result.id)

    def get(self, result_id: int) -> ShownPart | None:
        for held in (*self._featured.copy(), self._line.latest):
            if held and held.result.id == result_id:
                return ShownPart(held.result, dict(held.images), self._recipe(held.result))
        result = self._history.result(result_id)
        return ShownPart(result, self._history.images(result), self._recipe(result)) if result else None

    def _recipe(self, result: Result) -> Settings:
        with suppress(SpeckleError):  # a part in memory is still worth showing without its limits
            return self._history.recipe(result.recipe.digest)
        return None
