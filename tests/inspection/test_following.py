import json
import random

import cv2
import numpy as np
import pytest
from support.fields import as_uint8
from support.series import STEPS, errors, frames
from support.station import write_images
from support.wearing import WearingPart

from speckleqc import Tracker
from speckleqc.displacement.field import Status
from speckleqc.displacement.stored import stored_field
from speckleqc.images import image_files, image_id, read_image
from speckleqc.inspection.following import Follower
from speckleqc.inspection.inspector import Findings, Inspector
from speckleqc.recipe import Recipe
from speckleqc.synth.sensor import Sensor
from speckleqc.synth.speckle import Surface


def follow(images, **settings):
    inspector = Inspector(Recipe(name="r", displacement={"limits": {"max_px": 1000}, **settings}))
    follower, found = Follower(inspector, inspector.baseline(images[0])), []
    for image in images[1:]:
        found.append(Findings())
        follower.add_displacement(found[-1], image)
    return found


def field(findings):
    return stored_field(findings.displacement)


def spoiled(spoil, steps):
    return [spoil(image.copy(), step) if step in steps else image for step, image in enumerate(frames())]


def painted(rows, columns, level=None):
    def paint(image, _):
        image[rows, columns] = frames(2)[0][rows, columns] if level is None else level
        return image

    return paint


@pytest.mark.parametrize("grid", [{}, {"cell_px": 40, "step_px": 20}])
def test_a_surface_is_followed_from_its_zero_after_its_speckle_is_gone(grid):
    assert not Tracker(frames()[0]).measure(frames()[-1]).valid.any()
    found = follow(frames(), **grid)
    early, last = field(found[4]), field(found[-1])
    assert not any(each.reasons for each in found)
    assert last.valid.all() and len(last.edge_cells) == len(field(found[0]).edge_cells)
    assert np.sqrt(np.mean(errors(last) ** 2)) < 0.25
    assert 0.88 < np.mean(np.abs(errors(last)) < 2 * last.sigma.ravel()) < 1
    assert np.median(last.sigma) > 2 * np.median(early.sigma)


def test_a_surface_that_does_not_change_keeps_its_zero():
    noise = np.random.default_rng(0).normal(0, 20, (8, *frames()[0].shape))
    assert not any(each.carried for each in follow((frames()[0] + noise).clip(0, 255).astype(np.uint8)))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image, _: np.zeros_like(image),
        lambda _, step: frames(2)[step],
        lambda image, _: cv2.GaussianBlur(image, (0, 0), 2),
        painted(np.s_[:150], np.s_[:130], 255),
        painted(np.s_[100:140], np.s_[100:140]),
    ],
    ids=["black", "another part", "blurred", "glare", "dust"],
)
def test_bad_frames_are_invalid_and_leave_no_trace(spoil):
    images = spoiled(spoil, {10, 11})
    found = follow(images[:19])
    assert [step for step, each in enumerate(found, 1) if each.reasons] == [10, 11]
    assert not {each.carried.id for each in found[5:]} & {image_id(images[10]), image_id(images[11])}
    assert field(found[-1]).valid.all() and np.abs(errors(field(found[-1]), 18)).max() < 0.5


def test_cells_come_back_when_a_cover_that_entered_the_reference_is_lifted():
    images = spoiled(painted(np.s_[:110], np.s_[:110]), range(6, 12))
    found = follow(images[:16])
    assert found[10].carried.id in map(image_id, images[6:12])
    assert not field(found[10]).valid[:2, :2].any()
    assert field(found[-1]).valid.all() and not found[-1].reasons


@pytest.mark.parametrize("side_px", [22, 110])
def test_a_defect_that_stays_never_passes_again(side_px):
    found = follow(spoiled(painted(*[np.s_[100 : 100 + side_px]] * 2), range(4, STEPS + 1)))
    assert [bool(each.reasons) for each in found] == [False] * 3 + [True] * (STEPS - 3)
    assert found[-1].carried.carries > 5
    assert field(found[-1]).spots[0][:2] == pytest.approx([100 + side_px / 2] * 2, abs=12)
    assert np.abs(errors(field(found[-1]))).max() < 1


def test_a_stain_that_darkens_slowly_is_found():
    def darken(image, step):
        image[100:150, 100:150] = image[100:150, 100:150] * max(1 - step / 20, 0.08)
        return image

    found = follow(spoiled(darken, range(STEPS + 1)))
    passed = [not each.reasons for each in found]
    assert passed == sorted(passed, reverse=True)
    assert field(found[-1]).spots[0][:2] == pytest.approx((122, 127), abs=10)


def test_a_stain_that_only_partly_recovers_does_not_pass():
    rng, images = np.random.default_rng(1), []
    surface = Surface(rng, (250, 250))
    stain = np.clip(2 - np.hypot(*np.indices((250, 250)) - 125) / 35, 0, 1)
    for step in range(34):
        brightness = max(0.9**step, 0.12) if step < 26 else 0.3
        images.append(as_uint8(Sensor().expose(rng, surface.light()) * (1 - stain * (1 - brightness))))
        surface = surface.decorrelated(rng, 0.985)
    assert all(each.reasons for each in follow(images)[20:])


def test_masks_hold_along_the_chain():
    clamp = painted(np.s_[:50], np.s_[:])
    found = follow(spoiled(clamp, range(STEPS + 1))[:16], ignore=[{"box_px": [0, 0, 320, 52]}])
    assert not any(each.reasons for each in found)
    assert (field(found[-1]).status[0] == Status.MASKED).all() and field(found[-1]).valid[1:].all()


def test_damage_around_a_mask_is_not_carried_away():
    y, x = np.indices(frames()[0].shape)
    ring = spoiled(
        lambda image, _: np.where(np.hypot(x - 150, y - 150) < 30, frames(2)[0], image), range(1, 99)
    )
    assert all(each.reasons for each in follow(ring[:12], ignore=[{"circle_px": [150, 150, 12]}]))


def test_a_part_is_followed_beyond_the_reach_of_one_search():
    last = field(follow([np.roll(frames()[0], 7 * step, axis=1) for step in range(13)], reach_px=30)[-1])
    assert last.dx[:, :4] == pytest.approx(84, abs=0.02)
    assert (last.status[:, 5] == Status.OUT_OF_VIEW).all()


def test_a_photographed_specimen_is_followed_to_twice_its_length(shared):
    images = [read_image(path) for path in image_files(shared / "data/displacement/stretching")[:9]]
    last = field(follow(images)[-1])
    assert last.valid.sum() >= 55 and (last.status[~last.valid] == Status.OUT_OF_VIEW).all()
    # The zero's pixels around each point must lie where the vector and the local stretch say.
    down, across = np.mgrid[-8:9, -8:9]
    for row, column in np.argwhere(last.valid & (np.abs(last.y + last.dy - 256) < 235)):
        x, y, dx, dy, yy = (each[row, column] for each in (last.x, last.y, last.dx, last.dy, last.strain.yy))
        places = (x + across, y + down), (x + dx + across, y + dy + down * np.sqrt(1 + 2 * yy))
        before, after = (
            cv2.remap(image, *np.float32(at), cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT).ravel()
            for image, at in zip((images[0], images[-1]), places, strict=True)
        )
        assert np.corrcoef(before, after)[0, 1] > 0.8


def test_measure_follows_its_images_in_order(tmp_path, cli):
    write_images(tmp_path / "series", frames())
    (recipe := tmp_path / "r.yaml").write_text("name: r\ndisplacement: {reference: incremental}")
    last = json.loads(cli("measure", tmp_path / "series", "--recipe", recipe, "--json").splitlines()[-1])
    assert (last["reference"]["id"], last["displacement"]["valid_share"]) == (image_id(frames()[0]), 1)
    assert last["carried"]["id"] in map(image_id, frames()[-3:])
    assert "--method" in cli(
        "measure", tmp_path / "series", "--recipe", recipe, "--method", "paper", status=2
    )


def test_sound_frames_pass_again_after_any_run_of_defects():
    """Here a blister is followed by a large spot, whose cells at rest look like a fixed pattern."""
    choices, part = random.Random(9011), WearingPart(9011)
    images, sound = [part.good()], []

    def show(defective_share):
        if choices.random() < defective_share:
            image = part.defective(choices.choice(["blister", "slip", "spot", "glare", "laser_off"]))
            images.extend([image] * choices.choice([1, 1, 2]))
        else:
            sound.append(len(images) - 1)
            images.append(part.good(0.1))

    for _ in range(8):
        part.wear(0.95)
        show(0.3)
        show(0)
    for _ in range(60):
        show(0.45)
    found = follow(images)
    assert [found[index].reasons for index in sound] == [[]] * len(sound)
