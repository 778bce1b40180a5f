import cv2
import numpy as np
import pytest

from speckleqc.synth.cardboard import WetCardboard
from speckleqc.synth.line import Defect, make_part


def matches(before, after, reach=12, half=10):
    """Length of the shift and its correlation, at the centres of inner 50 px cells, by template matching."""
    found = []
    for y in range(25, len(before) - 24, 50):
        for x in range(25, len(before) - 24, 50):
            cell = before[y - half : y + half, x - half : x + half]
            area = after[y - half - reach : y + half + reach, x - half - reach : x + half + reach]
            scores = cv2.matchTemplate(area, cell, cv2.TM_CCOEFF_NORMED)
            fine = cv2.resize(scores, None, fx=9, fy=9, interpolation=cv2.INTER_LANCZOS4)
            _, peak, _, place = cv2.minMaxLoc(fine)
            found.append((np.hypot(*(np.subtract(place, 4) / 9 - reach)), peak))
    return np.array(found).T


@pytest.mark.parametrize("defect", list(Defect))
def test_before_depends_on_seed_and_size_alone(defect):
    part = make_part(5, 200, defect, 3, loose=True)
    assert part.before.dtype == part.after.dtype == np.uint8
    assert np.array_equal(part.before, make_part(5, 200).before)
    assert np.array_equal(part.after, make_part(5, 200, defect, 3, loose=True).after)
    assert not np.array_equal(part.before, make_part(6, 200).before)


@pytest.mark.parametrize("seed", range(3))
def test_a_good_part_hardly_moves_unless_loose(seed):
    part, loose = make_part(seed, 400), make_part(seed, 400, loose=True)
    length, peak = matches(part.before, part.after)
    assert length.max() < 0.5
    assert peak.min() > 0.8
    assert 0.5 < matches(loose.before, loose.after)[0].max() < 13


@pytest.mark.parametrize("defect", [Defect.BLISTER, Defect.SLIP])
@pytest.mark.parametrize("seed", range(3))
def test_a_deformation_has_the_size_asked_for(defect, seed):
    part = make_part(seed, 600, defect, defect_px=3)
    length, peak = matches(part.before, part.after)
    assert length[peak > 0.8].max() == pytest.approx(3, abs=0.3)
    assert length.min() < 0.2


@pytest.mark.parametrize("defect", [Defect.WET_SPOT, Defect.GLARE])
def test_a_spot_destroys_the_match_in_part_of_the_frame(defect):
    part = make_part(1, 600, defect)
    assert part.box.width >= 150
    assert 4 <= (matches(part.before, part.after)[1] < 0.6).sum() <= 16


def test_without_the_laser_the_frame_is_black():
    assert make_part(1, 200, Defect.LASER_OFF).after.max() < 4


def test_cardboard_crosses_two_pixels_after_ten_steps_and_stays_bounded():
    cardboard = WetCardboard(2, 500)
    found = [matches(cardboard.frame(0), cardboard.frame(step), 8, 17) for step in (1, 8, 14, 10**6)]
    longest = [length.max() for length, _ in found]
    assert longest[0] < longest[1] < 2 < longest[2] < longest[3] < 6.5
    assert found[0][1].mean() > 0.9 > 0.7 > found[-1][1].mean()
