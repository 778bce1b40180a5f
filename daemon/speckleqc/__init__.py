"""Laser-speckle displacement and surface roughness inspection."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speckleqc.tracker import Tracker

__all__ = ["Tracker"]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    # Imported on first use, so that commands which measure nothing do not wait for numba.
    if name == "Tracker":
        from speckleqc.tracker import Tracker

        return Tracker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
