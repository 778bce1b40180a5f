"""The PC: its disk and clock, and what the station's user may open."""

import ctypes
import os
import pwd
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from speckleqc.service.doctor.finding import Finding
from speckleqc.settings.station import Station
from speckleqc.store.evidence import MIN_FREE_BYTES
from speckleqc.store.schema import FILE_NAME

CLOCK_UNSYNCHRONISED = 5  # TIME_ERROR in adjtimex(2)
CLOCK_SLACK_S = 60


def denied_user(path: Path, data_dir: Path) -> str | None:
    """The name of the station's user, if it cannot read and write `path`.

    Root may open anything, so root asks on behalf of the owner of the data folder.
    """
    uid = data_dir.stat().st_uid if os.geteuid() == 0 and data_dir.exists() else os.geteuid()
    user = next((user for user in pwd.getpwall() if user.pw_uid == uid), None)
    if user is None or uid == os.geteuid():
        allowed = os.access(path, os.R_OK | os.W_OK)
    else:
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
        test = ["test", "-r", str(path), "-a", "-w", str(path)]
        allowed = not subprocess.run(test, user=uid, group=user.pw_gid, extra_groups=groups).returncode
    return None if allowed else user.pw_name if user else str(uid)


def check_disk(station: Station) -> Iterator[Finding]:
    data_dir, storage = station.data_dir, station.storage
    folder = next(folder for folder in (data_dir, *data_dir.parents) if os.access(folder, os.F_OK))
    if user := denied_user(folder, data_dir):
        cure = "Run doctor with sudo. If this stays, correct the folder's owner or set another data_dir."
        yield Finding("FAIL", "disk", f"The user {user} cannot write in {folder}. {cure}")
    disk = shutil.disk_usage(folder)
    free = f"{disk.free / 1e9:.1f} of {disk.total / 1e9:.1f} GB are free for {data_dir}"
    limits_mb = storage.max_results_mb + storage.max_images_mb + storage.max_references_mb
    if disk.free < MIN_FREE_BYTES:
        yield Finding("FAIL", "disk", f"Only {free}. Free some space.")
    elif disk.total < limits_mb * 1e6:
        cure = "Lower the limits under storage."
        yield Finding("WARN", "disk", f"{free}, but the station may keep {limits_mb / 1e3:g} GB. {cure}")
    else:
        yield Finding("ok", "disk", f"{free}.")


def check_clock(data_dir: Path) -> Finding:
    now = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    cure = "Run 'timedatectl set-ntp true', with the plant's time server in /etc/systemd/timesyncd.conf."
    database = data_dir / FILE_NAME
    if os.access(database, os.F_OK) and database.stat().st_mtime > time.time() + CLOCK_SLACK_S:
        return Finding("FAIL", "clock", f"It reads {now}, which is before the last stored result. {cure}")
    only_read = ctypes.create_string_buffer(512)  # a struct timex with no mode set
    if ctypes.CDLL(None).adjtimex(only_read) in (CLOCK_UNSYNCHRONISED, -1):
        return Finding("WARN", "clock", f"It reads {now}, and follows no time server. {cure}")
    return Finding("ok", "clock", f"It reads {now}, and is synchronised.")
