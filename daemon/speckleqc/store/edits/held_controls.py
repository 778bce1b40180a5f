"""The values at which a USB microscope's controls were last held. The device forgets them without power."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from speckleqc.errors import InputError, StoreError
from speckleqc.health import Health
from speckleqc.records import Record
from speckleqc.settings.cameras import UVC_CONTROLS, AnySettings, UvcSettings
from speckleqc.store.folder import SETTINGS, replacing

FILE = Path(SETTINGS, "microscope.json")


class Controls(Record):
    format: Literal[1] = 1
    values: dict[str, int | float] = Field(default_factory=dict)  # of the controls that the device has


def with_held_controls(settings: AnySettings, data_dir: Path) -> AnySettings:
    """Fill in the controls that the settings leave out."""
    if not isinstance(settings, UvcSettings):
        return settings
    held = _read(data_dir).values
    return settings.model_copy(update={key: held.get(key) for key in UVC_CONTROLS} | _values(settings))


class ControlsRecord:
    def __init__(self, data_dir: Path, health: Health) -> None:
        self._path, self._health = data_dir / FILE, health
        self._stored = _read(data_dir)

    def remember(self, opened: AnySettings) -> None:
        """Store the values that an open microscope has, and put a change on record. Raises StoreError."""
        if (held := Controls(values=_values(opened))) == self._stored:
            return
        try:
            with replacing(self._path) as file:
                file.write(held.to_json().encode())
        except OSError as error:
            raise StoreError(f"Cannot write {self._path}: {error.strerror}.") from None
        was, self._stored = self._stored, held
        listed = ", ".join(f"{key} {value:g}" for key, value in held.values.items()) or "no values"
        self._health.record(
            "camera",
            f"The microscope is now held at {listed}",
            camera="microscope",
            settings={**held.values},
            replaced={**was.values},
        )


def _values(settings: AnySettings) -> dict[str, int | float]:
    return {key: value for key, value in settings if key in UVC_CONTROLS and value is not None}


def _read(data_dir: Path) -> Controls:
    try:
        return Controls.model_validate_json((data_dir / FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Controls()
    except ValueError:
        raise InputError(
            f"{data_dir / FILE} is damaged, or from a newer release. Delete it, and check the microscope's "
            "settings against the last 'camera' event."
        ) from None
