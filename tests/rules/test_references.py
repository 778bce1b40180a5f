import json
import os
import shutil
import time
from contextlib import suppress

import cv2
import numpy as np
import pytest
from support.station import part, write_images

from speckleqc.errors import Refused
from speckleqc.inspection.inspector import Inspector
from speckleqc.recipe import Recipe
from speckleqc.rules.referencing import Unusable
from speckleqc.store.references import DamagedReference, References, StoredReference

IMAGE = part().before


def inspector(name="carton", **displacement):
    return Inspector(Recipe(name=name, displacement=displacement))


def why_not(referencing, *arguments):
    with pytest.raises(Unusable) as caught:
        referencing.prepared(*arguments)
    return caught.value.reason.code


def test_a_reference_belongs_to_one_recipe_part_and_geometry(started):
    started().take(inspector(), "../x", IMAGE)
    assert np.array_equal(started().prepared(inspector(), "../x", IMAGE).reference.image, IMAGE)
    assert why_not(started(), inspector("box"), "../x") == "no_reference"
    assert why_not(started(), inspector(), "../X") == "no_reference"
    assert why_not(started("spinnaker 123"), inspector(), "../x") == "reference_mismatch"
    assert why_not(started(), inspector(), "../x", IMAGE[1:]) == "reference_mismatch"


@pytest.mark.parametrize("level", [0, 90, 255])
def test_a_dark_or_flat_frame_is_refused_and_the_old_reference_stays(started, level):
    taken = started().take(inspector(), None, IMAGE)
    with pytest.raises(Refused, match="shows no part"):
        started().take(inspector(), None, np.full_like(IMAGE, level))
    assert started().prepared(inspector(), None).reference.name == taken.name


def test_cells_that_span_few_speckles_raise_an_alarm(started, store):
    coarse = cv2.resize(IMAGE[:100, :100], None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)
    started().take(inspector(cell_px=20), None, coarse)
    assert "Raise cell_px" in store.health.alarms()["coarse_speckle"]
    started().take(inspector(cell_px=100), None, coarse)
    assert "coarse_speckle" not in store.health.alarms()


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("harm", "code"),
    [
        (flip_a_byte, "reference_damaged"),
        (lambda path: os.truncate(path, 0), "reference_damaged"),
        (lambda path: os.truncate(path, 5000), "reference_damaged"),
        (lambda path: shutil.rmtree(path.parents[1]), "no_reference"),
    ],
)
def test_a_lost_reference_is_never_retaken_by_itself(started, store, tmp_path, harm, code):
    eager = inspector(first_frame_is_reference=True)
    assert started().takes_first_frame(eager)
    assert not started().takes_first_frame(inspector())
    started().take(eager, None, IMAGE)
    harm(next(tmp_path.rglob("standing.npz")))
    assert why_not(started(), eager, None) == code
    assert not started().takes_first_frame(eager)
    assert "reference" in store.health.alarms()
    assert len(list(tmp_path.glob("damaged/*/standing.npz"))) == (code == "reference_damaged")


def test_a_reference_expires_but_not_by_a_step_of_the_clock(started, monkeypatch):
    short_lived, referencing = inspector(reference_expires_hours=1), started()
    referencing.take(short_lived, None, IMAGE)
    tomorrow_s = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow_s)
    assert referencing.prepared(short_lived, None)
    uptime_s = time.clock_gettime(time.CLOCK_BOOTTIME)
    monkeypatch.setattr(time, "clock_gettime", lambda clock: uptime_s + 3601)
    assert why_not(referencing, short_lived, None) == "reference_expired"
    with pytest.raises(Refused, match="replace"):
        referencing.refuse_if_taken(short_lived, None)


def test_no_flipped_byte_changes_a_reference_unnoticed_or_blocks_a_new_one(tmp_path):
    references, reference = References(tmp_path, 1e9), StoredReference.of(IMAGE[:60, :60], "replay")
    references.save("r", None, reference)
    path = next(tmp_path.glob("references/*/standing.npz"))
    content = path.read_bytes()
    header = content.index(b"image.npy")
    for place in [*range(0, 200, 3), *range(header, header + 160), *range(-140, 0, 3)]:
        garbled = bytearray(content)
        garbled[place] ^= 1 << place % 8
        path.write_bytes(garbled)
        with suppress(DamagedReference):
            assert np.array_equal(references.load("r", None).image, reference.image)
    references.save("r", None, reference)


def test_a_mask_that_no_longer_fits_the_reference_lets_a_new_one_be_taken(started, tmp_path):
    started().take(inspector(), None, IMAGE)
    masked = inspector(ignore=[{"image": write_images(tmp_path, [np.zeros_like(IMAGE[:200])])[0]}])
    assert why_not(started(), masked, None) == "reference_mismatch"
    assert started().take(masked, None, IMAGE[:200])


def test_a_newer_reference_is_refused_and_left_untouched(started, tmp_path):
    started().take(inspector(), None, IMAGE)
    path = next(tmp_path.rglob("standing.npz"))
    np.savez(path, about=json.dumps({"version": 99}))
    before = path.read_bytes()
    assert why_not(started(), inspector(), None) == "reference_damaged"
    with pytest.raises(Refused, match="format 99"):
        started().take(inspector(), None, IMAGE)
    assert path.read_bytes() == before


def test_used_references_make_room_and_waiting_ones_never_do(tmp_path):
    def reopened():
        return References(tmp_path, 2.5 * IMAGE.nbytes)

    reference = StoredReference.of(IMAGE, "replay")
    for part_id in "ab":
        reopened().save("r", part_id, reference)
    with pytest.raises(Refused, match="max_references_mb"):
        reopened().save("r", "c", reference)
    reopened().mark_used("r", "b")
    assert reopened().load("r", "b")
    reopened().save("r", "c", reference)
    assert [bool(reopened().load("r", part_id)) for part_id in "abc"] == [True, False, True]


def test_expiry_deletes_old_parts_but_no_standing_reference(tmp_path):
    references = References(tmp_path, 1e9)
    for part_id in ("old", None):
        references.save("r", part_id, StoredReference.of(IMAGE, "replay"))
    for path in tmp_path.rglob("*.npz"):
        os.utime(path, (0, 0))
    references.save("r", "new", StoredReference.of(IMAGE, "replay"))
    references.expire({"r": 3600}, float("inf"))
    assert [bool(references.load("r", part_id)) for part_id in ("old", None, "new")] == [False, True, True]
