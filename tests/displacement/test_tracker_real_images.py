"""Public images: DIC Challenge samples (Society for Experimental Mechanics) and SpecTrack's laser speckle."""

import csv
import runpy

import numpy as np
import pytest

from speckleqc import Tracker
from speckleqc.images import image_files, read_image


@pytest.fixture
def series(shared):
    def read(name):
        return {path: read_image(path) for path in image_files(shared / "data/displacement" / name)}

    return read


def against_the_first(images):
    (_, reference), *later = images.items()
    tracker = Tracker(reference)
    return {path: tracker.measure(image) for path, image in later}


def vectors(field):
    return field.dx + 1j * field.dy


@pytest.mark.parametrize(("name", "rms_px"), [("clean", 0.005), ("noisy", 0.088)])
def test_known_shifts(series, name, rms_px):
    fields = against_the_first(series(name))
    rows = csv.DictReader(next(iter(fields)).with_name("truth.csv").read_text().splitlines())
    truth = {row["file"]: complex(float(row["dx_px"]), float(row["dy_px"])) for row in rows}
    errors = np.abs([vectors(field) - truth[path.name] for path, field in fields.items()])
    rms = np.sqrt(np.mean(errors**2))
    print(f"{name}: {np.isfinite(errors).sum()} of {errors.size} valid, rms {rms:.4f} px")
    assert errors.max() < 0.5
    assert rms < rms_px


def test_rotation(series):
    fields = against_the_first(series("turning"))
    errors = [abs(field.rigid.degrees + int(path.stem)) for path, field in fields.items()]
    print(f"turning: largest error {max(errors):.4f} degrees")
    assert max(errors) < 0.01
    assert all(field.valid.mean() > 0.9 for field in fields.values())


def test_a_plate_with_a_hole(series):
    for field in against_the_first(series("tensile")).values():
        from_hole_px = np.hypot(field.x - 193, field.y - 541)
        assert not field.valid[from_hole_px < 52].any()
        assert field.valid[(from_hole_px > 52) & (abs(field.x - 200) < 150)].all()
        assert np.nanmax(np.abs(np.diff(vectors(field), 2, axis=0))) < 1


def test_laser_speckle_closes_over_three_frames(series):
    images = list(series("laser").values())
    trackers = [Tracker(image) for image in images]
    steps, leaps = (
        np.array(
            [vectors(tracker.measure(image)) for tracker, image in zip(trackers, images[gap:], strict=False)]
        )
        for gap in (1, 2)
    )
    gaps = np.abs(steps[:-1] + steps[1:] - leaps)
    print(f"laser: {np.isfinite(steps).mean():.0%} valid, largest gap {np.nanmax(gaps):.2f} px")
    assert np.isfinite(gaps).mean() > 0.7
    assert np.nanmax(gaps) < 1
    assert np.nanmin(steps.imag) > 5


def test_detail_against_noise_on_a_star_pattern(shared):
    star = runpy.run_path(shared / "yardstick/star.py")
    efficiency = star["efficiency"](*star["star_5"]())
    print(f"star: metrological efficiency indicator {efficiency:.3f}")
    assert efficiency < 0.3
