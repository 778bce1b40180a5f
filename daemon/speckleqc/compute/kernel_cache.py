"""numba's disk cache, made harmless: whatever is wrong with it costs a compilation and no more."""

import logging
import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

log = logging.getLogger(__name__)


class _CheckedFile(IndexDataCacheFile):  # type: ignore[misc]
    """Entries carry a checksum, as damaged machine code would load and run."""

    def save(self, key: Any, data: Any) -> None:
        blob = dumps(data)
        super().save(key, (zlib.crc32(blob), blob))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        if entry is None:
            return None
        checksum, blob = entry
        if zlib.crc32(blob) != checksum:
            raise ValueError("wrong checksum")
        return pickle.loads(blob)


class KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._stem = self._impl.filename_base
        self._cache_file = _CheckedFile(self.cache_path, self._stem, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception as error:  # damaged pickles raise errors of any type
            log.warning(
                "The cached kernel %s in %s is damaged (%s). Compiling it again.",
                self._stem,
                self.cache_path,
                error,
            )
            for path in Path(self.cache_path).glob(f"{self._stem}*.nb[ic]"):
                with suppress(OSError):
                    path.replace(f"{path}.damaged")
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            log.info(
                "Cannot cache a kernel in %s (%s). The next start compiles it again.", self.cache_path, error
            )
