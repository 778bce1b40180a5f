"""Goes on copying the results of a damaged database while the station runs, also after a restart."""

from speckleqc.errors import StoreError
from speckleqc.store.database import Database, is_new
from speckleqc.store.recovery.salvage import Salvage, unfinished_salvages

STEP_S = 0.25


class Salvaging:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._salvage: Salvage | None = None

    def step(self) -> None:
        """Raises StoreError."""
        with self._database.transaction() as connection:
            unfinished = {} if is_new(connection) else unfinished_salvages(connection)
        if not unfinished:
            self._salvage = None
            return
        if not self._salvage or self._salvage.folder.name not in unfinished:
            name = max(unfinished)
            self._salvage = Salvage(self._database.data_dir / "damaged" / name, unfinished[name])
        found = self._salvage.read(STEP_S)
        try:
            with self._database.transaction() as connection:
                self._salvage.insert(connection, found, late=True)
        except StoreError:
            self._salvage = None  # so that these results are read again
            raise
