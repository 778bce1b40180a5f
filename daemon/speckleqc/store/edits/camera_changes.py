"""Camera settings that were saved on the page. Each holds until its key is edited in the station file."""

from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from speckleqc.errors import InputError, StoreError
from speckleqc.records import Record
from speckleqc.settings.cameras import CameraSettings
from speckleqc.settings.station import Station
from speckleqc.store.folder import SETTINGS, replacing


class Change(Record):
    type: str  # of the camera
    in_file: JsonValue
    value: JsonValue


class Changes(Record):
    format: Literal[1] = 1
    cameras: dict[str, dict[str, Change]] = Field(default_factory=dict)  # by role and key


def changes_path(station: Station) -> Path:
    return station.data_dir / SETTINGS / "cameras.json"


def with_camera_changes(station: Station) -> Station:
    """`station` is as its file has it."""
    path, cameras = changes_path(station), {}
    try:
        for role, changes in Changes.model_validate_json(path.read_bytes()).cameras.items():
            if camera := getattr(station.cameras, role, None):
                in_file = camera.model_dump(mode="json")
                held = {
                    key: change.value
                    for key, change in changes.items()
                    if (change.type, change.in_file) == (camera.type, in_file.get(key))
                }
                cameras[role] = camera.model_validate(in_file | held)
    except (FileNotFoundError, NotADirectoryError):
        return station
    except ValueError:
        raise InputError(
            f"{path} is damaged, or from a newer release. Delete it, and set the cameras on the page again."
        ) from None
    return station.model_copy(update={"cameras": station.cameras.model_copy(update=cameras)})


def save_camera_changes(station: Station, cameras: dict[str, CameraSettings], keys: tuple[str, ...]) -> None:
    """Keep those `keys` of the cameras that differ from `station`, which is as its file has it."""
    changes = {}
    for role, camera in cameras.items():
        values = camera.model_dump(mode="json")
        in_file = getattr(station.cameras, role).model_dump(mode="json")
        changes[role] = {
            key: Change(type=camera.type, in_file=in_file[key], value=values[key])
            for key in keys
            if values.get(key) != in_file.get(key)
        }
    try:
        with replacing(changes_path(station)) as file:
            file.write(Changes(cameras=changes).to_json().encode())
    except OSError as error:
        raise StoreError(f"Cannot save the settings: {error.strerror}. Free some disk space.") from None
