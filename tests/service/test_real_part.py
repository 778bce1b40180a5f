"""Photographs of a specimen against a dark background, from the camera to a subscriber."""

import pytest
from support.station import write_station
from support.threaded import Threaded

from speckleqc.images import image_files, read_image
from speckleqc.synth.defects import DEFECTS, Site


def test_a_subscriber_gets_pass_for_sound_frames_and_the_place_of_a_defect(shared, tmp_path, broker, scada):
    frames = [read_image(path) for path in image_files(shared / "data/displacement/coupon")]
    spoiled = DEFECTS["spot"](frames[1], Site(500, 700, 40, 0, (400, 300)), 0)
    hidden = frames[0].copy()
    hidden[700:] = 5
    config = write_station(
        tmp_path,
        broker.port,
        frames=[*frames, spoiled, hidden, hidden],
        displacement={"limits": {"max_px": 60}},
    )
    with Threaded(config, scada):
        assert scada.command("reference")["ok"]
        assert [scada.inspect()["verdict"] for _ in frames[1:]] == ["PASS", "PASS"]
        result = scada.inspect()
        assert not scada.command("reference", replace=True)["ok"]
        assert scada.command("reference", replace=True, new_area=True)["ok"]
    (spot,) = result["displacement"]["spots"]
    assert result["verdict"] == "INVALID"
    assert (spot["x"], spot["y"], spot["size_px"]) == pytest.approx((500, 700, 40), abs=8)
