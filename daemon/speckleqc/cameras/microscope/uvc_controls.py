"""Keeps a video device's exposure, focus and picture controls constant."""

from speckleqc.cameras.microscope.v4l2 import VideoDevice
from speckleqc.errors import CameraError
from speckleqc.settings.cameras import UVC_CONTROLS, UvcSettings

LOCKS = {  # the automatic control's V4L2 id, and its value for manual
    "exposure": (0x9A0901, 1),
    "gain": (0x980912, 0),
    "brightness": (0x980920, 0),
    "white balance": (0x98090C, 0),
    "hue": (0x980919, 0),
    "focus": (0x9A090C, 0),
}
EXPECTED_LOCKS = ("exposure", "white balance", "focus")  # most devices have none of the others


class HeldControls:
    """Turns the automatic controls off, and writes the others."""

    def __init__(self, device: VideoDevice, settings: UvcSettings) -> None:
        self._device = device
        self._expected: dict[str, tuple[int, int]] = {}  # each held control's id and value, by name
        locked = [name for name in LOCKS if self._lock(name)]
        self.unlocked = [name for name in EXPECTED_LOCKS if name not in locked]
        held = {key: self._hold(key, getattr(settings, key)) for key in UVC_CONTROLS}
        self.values = {key: value for key, value in held.items() if value is not None}

    def check(self) -> None:
        """Raise if the device or another program has changed one."""
        for name, (control, expected) in self._expected.items():
            if self._device.control(control) not in (expected, None):
                raise CameraError(
                    f"The microscope's {name} has changed. Close other programs that set its controls. "
                    "If it changes by itself, use another microscope."
                )

    def _lock(self, name: str) -> bool:
        """Turn an automatic control off. Returns False if the device has none."""
        control, manual = LOCKS[name]
        accepted = self._device.set_control(control, manual)
        mode = self._device.control(control)
        if mode == manual:
            self._expected[f"automatic {name}"] = control, manual
        elif accepted or mode is not None:
            raise CameraError(f"The microscope keeps its automatic {name} on. Replug it, or use another.")
        return mode == manual

    def _hold(self, key: str, wanted: float | None) -> int | None:
        """Write a control, and return its value. One that is not set keeps the value that it has."""
        control, unit = UVC_CONTROLS[key]
        steps = self._device.control(control) if wanted is None else round(wanted / unit)
        if steps is None:
            return None
        kept = self._device.control(control) if self._device.set_control(control, steps) else None
        if wanted is not None and kept != steps:
            raise CameraError(
                f"The microscope does not take {key} {wanted:g}. Set a value that "
                f"v4l2-ctl --list-ctrls allows, or leave {key} out. For another microscope than before, "
                "delete settings/microscope.json in the data folder, and restart the station."
            )
        if kept is None:
            return None
        self._expected[key] = control, kept
        return kept * unit
