"""What a station learns from its references: the part's area and seat, and the dirt on its window."""

import numpy as np
import pytest
from support.parts import Judged, behind, inspector, on_background
from support.station import write_images

from speckleqc.errors import Refused, SpeckleError, StoreError
from speckleqc.rules.reference_record import ReferenceRecord
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface

SHAPE = (400, 400)
Y, X = np.indices(SHAPE)
SCENES = [make_scene(seed, SHAPE, Shift(0.15, 0.1), grain_px=2.5, correlation=0.9) for seed in range(6)]
FILM, OTHER = SCENES[4].reference, SCENES[5].reference
PER_PART = inspector(reference="per_part")


def judged(station, rules, part_id, image):
    return Judged(rules, station.prepared(rules, part_id, image).baseline, image)


def test_a_hidden_half_is_refused_until_the_smaller_area_is_confirmed(started):
    half = on_background(SCENES[1].reference, X < 200)
    started().take(PER_PART, "a", SCENES[0].reference)
    with pytest.raises(Refused, match=r"5\d% less of the part.*new_area"):
        started().take(PER_PART, "b", half)
    started().take(inspector("another", reference="per_part"), "b", half)
    started().take(PER_PART, "b", half, new_area=True)
    started().take(PER_PART, "c", half)


def test_a_reference_of_another_size_erases_no_area_and_is_on_record(started, store):
    half = on_background(SCENES[1].reference, X < 200)
    started().take(PER_PART, "a", SCENES[0].reference)
    for part_id in "bc":
        started().take(PER_PART, part_id, SCENES[2].reference[:-2])
    ReferenceRecord(store.database, store.health).renamed("carton", "box")
    for rules in (PER_PART, inspector("box", reference="per_part")):
        for frame in (half, half[:-2]):
            with pytest.raises(Refused, match="less of the part"):
                started().take(rules, "d", frame)
    (event,) = store.events("reference")
    assert "new view" in event.message and "400 x 398" in event.details["view"]


@pytest.mark.parametrize(
    ("before", "after"),
    [([0, 0, 400, 180], None), ([0, 0, 400, 180], [0, 0, 400, 20]), (None, [0, 0, 400, 340])],
)
def test_a_change_of_masks_lets_no_hidden_half_in(started, before, after):
    old, new = (inspector(reference="per_part", ignore=[{"box_px": b}] if b else []) for b in (before, after))
    started().take(old, "a", SCENES[0].reference)
    with pytest.raises(Refused, match="less of the part"):
        started().take(new, "b", on_background(SCENES[1].reference, X < 220))
    started().take(new, "b", SCENES[1].reference)
    started().take(old, "c", SCENES[2].reference)


def test_a_new_area_that_cannot_be_saved_keeps_the_old_reference(started, tmp_path):
    rules = inspector()
    old = started().take(rules, None, SCENES[0].reference)
    learned = next(tmp_path.glob("learned/part-*"))
    learned.with_name(f".{learned.name}.partial").mkdir()
    with pytest.raises(StoreError):
        started().take(rules, None, SCENES[1].reference, new_area=True)
    assert started().prepared(rules, None).reference.name == old.name


def test_the_usual_area_does_not_creep_down(started):
    station = started()
    with pytest.raises(Refused):
        for width in range(400, 300, -16):
            station.take(PER_PART, str(width), on_background(SCENES[0].reference, width > X))
    assert width >= 320


def test_a_renamed_recipe_keeps_its_area(started, store):
    started().take(PER_PART, "a", SCENES[0].reference)
    ReferenceRecord(store.database, store.health).renamed("carton", "box")
    with pytest.raises(Refused, match="less of the part"):
        started().take(inspector("box", reference="per_part"), "b", on_background(OTHER, X < 200))


def test_a_damaged_memory_is_not_learned_again_by_itself(started, tmp_path):
    started().take(PER_PART, "a", SCENES[0].reference)
    next(tmp_path.glob("learned/part-*")).write_bytes(b"cut")
    with pytest.raises(Refused, match=r"damaged.*new_area"):
        started().take(PER_PART, "b", OTHER)
    started().take(PER_PART, "b", OTHER, new_area=True)


def seated(frame, aside_px, label=None):
    if label is not None:
        frame = np.where((abs(X - 200) < 30) & (abs(Y - 200) < 30), label, frame)
    return np.roll(on_background(frame, abs(X - 200) < 130), aside_px, axis=1)


def test_a_part_that_is_seated_aside_passes_under_masks_for_the_usual_seat(started):
    rules = inspector(reference="per_part", ignore=[{"box_px": [left, 0, 76, 400]} for left in (0, 324)])
    station = started()
    for scene, aside_px in zip(SCENES, (0, 30, -30), strict=False):
        station.take(rules, str(aside_px), seated(scene.reference, aside_px))
        assert judged(station, rules, str(aside_px), seated(scene.image, aside_px)).verdict == "PASS"


@pytest.mark.parametrize(("follow", "verdict", "seat_px"), [(False, "INVALID", 0), (True, "PASS", 30)])
def test_a_mask_can_follow_the_part(started, follow, verdict, seat_px):
    rules = inspector(reference="per_part", follow_part=follow, ignore=[{"box_px": [165, 165, 70, 70]}])
    started().take(rules, "usual", seated(SCENES[0].reference, 0))
    started().take(rules, "aside", seated(SCENES[1].reference, 30))
    found = judged(started(), rules, "aside", seated(SCENES[1].image, 30, label=OTHER))
    assert found.verdict == verdict
    assert found.section.part.seat_px == pytest.approx((seat_px, 0), abs=2)


def test_a_short_reach_does_not_stop_the_zones_from_following(started):
    rules = inspector(reference="per_part", follow_part=True, reach_px=10)
    started().take(rules, "usual", seated(SCENES[0].reference, 0))
    started().take(rules, "aside", seated(SCENES[1].reference, 40))
    assert started().prepared(rules, "aside").baseline.layout.seat_px == pytest.approx((40, 0), abs=2)


def test_a_seat_that_loses_a_zone_or_lies_out_of_reach_is_refused(started):
    zone = {"name": "seal", "box_px": [355, 0, 40, 400]}
    rules, small = inspector(reference="per_part", follow_part=True, zones=[zone]), abs(X - 80) < 60
    started().take(rules, "usual", on_background(OTHER, small))
    for aside_px, cause in ((32, "leaves the frame"), (200, "usual seat")):
        with pytest.raises(SpeckleError, match=cause):
            started().take(rules, "aside", on_background(OTHER, np.roll(small, aside_px, axis=1)))


@pytest.mark.parametrize("share", [0.6, 0.85])
def test_a_window_that_three_other_parts_showed_passes_no_wrong_part(started, store, share):
    for number, scene in enumerate(SCENES[:4]):
        assert "dirty_window" not in store.health.alarms()
        started().take(PER_PART, str(number), behind(FILM, scene.reference, share))
    assert "Clean the window" in store.health.alarms()["dirty_window"]
    station, sound = started(), SCENES[3].image
    found = judged(station, PER_PART, "3", behind(FILM, sound, share))
    assert (found.verdict, found.section.window_share) == ("PASS", pytest.approx(share, abs=0.08))
    for wrong in (np.roll(sound, 2, axis=0), OTHER, np.full(SHAPE, 30)):
        assert "fixed_pattern" in judged(station, PER_PART, "3", behind(FILM, wrong, share)).codes
    station.take(PER_PART, "clean", OTHER)
    assert "dirty_window" not in store.health.alarms()


def test_an_outline_that_all_parts_share_is_no_dirt(started, store):
    station = started()
    for number, scene in enumerate(SCENES[:4]):
        station.take(PER_PART, str(number), seated(scene.reference, 0))
    assert judged(station, PER_PART, "3", seated(SCENES[3].image, 0)).section.window_share < 0.1
    assert not store.health.alarms()


def test_a_mask_file_that_changes_after_loading_changes_nothing(tmp_path):
    (path,) = write_images(tmp_path, [np.where(X < 50, 255, 0).astype(np.uint8)])
    rules = inspector(ignore=[{"image": path}])
    write_images(tmp_path, [np.where(X < 350, 255, 0).astype(np.uint8)])
    assert rules.baseline(OTHER).tracker.part.area_px == 350 * 400


@pytest.mark.parametrize("steps", [(0.95, 0.95, 0.95), (0.8, 0.9, 0.7), (0.97, 0.85, 0.93)])
def test_one_surface_that_ages_is_no_dirt(started, store, steps):
    rng, sensor = np.random.default_rng(0), Sensor()
    surface = Surface(rng, SHAPE)
    for number, correlation in enumerate((1, *steps)):
        surface = surface.decorrelated(rng, correlation)
        started().take(PER_PART, str(number), sensor.expose(rng, surface.light()))
    assert not store.health.alarms()
    image = sensor.expose(rng, surface.decorrelated(rng, 0.9).light(Shift(0.2, 0.1)))
    assert judged(started(), PER_PART, "3", image).codes == []


@pytest.mark.parametrize("shares", [(0.5, 0.66, 0.75, 0.8), (0.8, 0.5, 0.7, 0.6)])
def test_dirt_that_grows_or_varies_is_no_ageing_surface(started, store, shares):
    for number, share in enumerate(shares):
        started().take(PER_PART, str(number), behind(FILM, SCENES[number].reference, share))
    assert "dirty_window" in store.health.alarms()
