"""A damaged, full or missing kernel cache costs a compilation, and never a start."""

import errno
import os

import pytest
from numba import config
from numba.core.caching import _CacheLocator

from speckleqc.compute.jit import kernel


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def start():
    """Use a kernel as a new process would. Returns whether it came from the cache."""

    @kernel
    def double(number):
        return 2 * number

    assert double(21) == 42
    return bool(double.stats.cache_hits)


def with_one_bit_flipped(data):
    return data[:1000] + bytes([data[1000] ^ 1]) + data[1001:]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[::-1]),
        ("nbc", lambda data: data[: len(data) // 2]),
        ("nbc", with_one_bit_flipped),
    ],
)
def test_a_damaged_file_is_set_aside(folder, caplog, suffix, damage):
    start()
    (path,) = folder.rglob(f"*.{suffix}")
    damaged = damage(path.read_bytes())
    path.write_bytes(damaged)
    assert not start()
    assert "damaged" in caplog.text
    assert path.with_name(f"{path.name}.damaged").read_bytes() == damaged
    assert start()


def refuse(code):
    def fail(*_):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_full_disk(monkeypatch):
    monkeypatch.setattr(os, "replace", refuse(errno.ENOSPC))
    assert [start(), start()] == [False, False]


def test_no_writable_folder(monkeypatch):
    monkeypatch.setattr(_CacheLocator, "ensure_cache_path", refuse(errno.EROFS))
    assert [start(), start()] == [False, False]
