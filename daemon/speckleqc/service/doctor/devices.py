"""What can be learnt of the cameras without opening them."""

import importlib.util
import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from speckleqc.cameras.flir.spinnaker import NO_SDK
from speckleqc.cameras.microscope.uvc import stable_paths
from speckleqc.cameras.process import DRIVER_MODULE
from speckleqc.service.doctor.finding import Finding
from speckleqc.service.doctor.host import denied_user

FLIR_VENDORS = ("1e10", "1724")
USB3_MBIT_S = 5000
USB_MEMORY_MB = 1000
ROOT = Path("/")


def flir_devices() -> dict[Path, float]:
    """The device file and the link's speed in Mbit/s of each FLIR camera on USB."""
    found = {}
    for vendor in ROOT.glob("sys/bus/usb/devices/*/idVendor"):
        if vendor.read_text().strip() in FLIR_VENDORS:
            bus, number, speed = (
                vendor.with_name(name).read_text() for name in ("busnum", "devnum", "speed")
            )
            found[ROOT / f"dev/bus/usb/{int(bus):03}/{int(number):03}"] = float(speed)
    return found


def flir_user() -> str | None:
    """A program that has a FLIR camera open, as far as this user can see."""
    devices = flir_devices()
    for process in ROOT.glob("proc/[0-9]*") if devices else ():
        with suppress(OSError):  # it has ended
            if _may_hold(process, devices):
                return f"{(process / 'comm').read_text().strip()} (process {process.name})"
    return None


def _may_hold(process: Path, devices: Container[Path]) -> bool:
    try:
        handles = list((process / "fd").iterdir())
    except OSError:  # another user's, but a station's driver is known by its command
        return DRIVER_MODULE.encode() in (process / "cmdline").read_bytes().split(b"\0")
    for handle in handles:
        with suppress(OSError):
            if handle.readlink() in devices:
                return True
    return False


def check_flir(data_dir: Path) -> Iterator[Finding]:
    if sdk := importlib.util.find_spec("PySpin"):
        yield Finding("ok", "SDK", f"PySpin is at {sdk.origin}.")
    else:
        yield Finding("FAIL", "SDK", NO_SDK)
    memory = ROOT / "sys/module/usbcore/parameters/usbfs_memory_mb"
    if memory.exists() and 0 < (memory_mb := int(memory.read_text())) < USB_MEMORY_MB:  # 0 is no limit
        cure = f"Run deploy/install.sh, or write {USB_MEMORY_MB} to {memory}."
        yield Finding(
            "WARN", "USB", f"The kernel allows {memory_mb} MB of buffers, too few for full frames. {cure}"
        )
    for device, mbit_s in flir_devices().items():
        if mbit_s < USB3_MBIT_S:
            cure = "Use a USB 3 port and cable, without a hub."
            yield Finding("WARN", "USB", f"The FLIR camera's link runs at only {mbit_s:g} Mbit/s. {cure}")
        yield _access(device, "flirimaging", data_dir)


def check_microscope(path: Path, data_dir: Path) -> Iterator[Finding]:
    if not os.access(path, os.F_OK) or not path.is_char_device():
        return  # opening it says what is wrong
    if not path.is_symlink():
        names = [str(name) for name in stable_paths() if name.resolve() == path.resolve()]
        cure = f"Set its path to {names[0] if names else 'its name under /dev/v4l/by-id'}."
        yield Finding("WARN", "microscope", f"{path} may be another camera after a replug. {cure}")
    yield _access(path, "video", data_dir)


def _access(device: Path, group: str, data_dir: Path) -> Finding:
    if user := denied_user(device, data_dir):
        cure = f"Run deploy/install.sh, which adds the udev rule and the group {group}, then replug it."
        return Finding("FAIL", "permissions", f"The user {user} cannot open {device}. {cure}")
    return Finding("ok", "permissions", f"The station's user can open {device}.")
