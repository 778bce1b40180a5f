"""`speckleqc compare`, on the simulated bundle and on altered copies of it."""

import cv2
import numpy as np
import pytest
from support.roughness import copy_bundle, write_csv

pytest.importorskip("optuna", reason="needs the train extra: pip install '.[train]'")

from speckleqc.cli import main
from speckleqc.images import image_id, read_image
from speckleqc.roughness.grade import SIMULATED_BUNDLE, read_roughness_bundle
from speckleqc.synth.rough import rough_surface


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Two shots of each of 12 specimens."""
    folder, rows = tmp_path_factory.mktemp("surfaces"), []
    for shot, ra_um in enumerate(np.geomspace(0.8, 14, 12).round(2).repeat(2)):
        cv2.imwrite(str(folder / f"{shot}.png"), rough_surface(shot, ra_um))
        rows.append([folder / f"{shot}.png", f"part {shot // 2}", ra_um])
    return rows


@pytest.fixture
def compare(tmp_path, rows, capsys):
    def run(*arguments, status, labels=None):
        labels = labels or write_csv(tmp_path / "labels.csv", rows)
        assert main(["compare", *map(str, arguments), "--labels", str(labels)]) == status
        return "".join(capsys.readouterr())

    return run


def test_a_model_of_the_material_is_better_and_a_copy_is_not(compare, tmp_path):
    text = compare("shipped", SIMULATED_BUNDLE, status=0)
    assert "24 images of 12 specimens" in text and "is BETTER than paper@" in text
    assert "is WORSE than simulated@" in compare(SIMULATED_BUNDLE, "shipped", status=1)
    assert "NOT CLEARLY BETTER" in compare(SIMULATED_BUNDLE, copy_bundle(tmp_path / "copy"), status=1)


def test_a_model_that_passes_more_bad_parts_or_refuses_more_is_not_better(compare, tmp_path, rows):
    dark = read_roughness_bundle(SIMULATED_BUNDLE).manifest.screen.model_copy(update={"min_mean": 250})
    refusing = copy_bundle(tmp_path / "refusing", screen=dark)
    assert "refuses many more" in compare(SIMULATED_BUNDLE, refusing, status=1)
    rougher = write_csv(tmp_path / "rougher.csv", [[*row[:2], 2 * row[2]] for row in rows])
    text = compare(refusing, SIMULATED_BUNDLE, "--limit", 5, status=1, labels=rougher)
    assert "passes more bad parts at 5 µm" in text


def test_specimens_that_a_bundle_learned_from_are_left_out(compare, tmp_path, rows):
    ids = tuple(image_id(read_image(row[0])) for row in rows[::2])
    text = compare(SIMULATED_BUNDLE, copy_bundle(tmp_path / "two", image_ids=ids[:2]), status=1)
    assert "20 images of 10 specimens" in text and "Left out 2 specimens" in text
    assert "leaves 0" in compare(SIMULATED_BUNDLE, copy_bundle(tmp_path / "all", image_ids=ids), status=2)


def test_labels_with_classes_alone_are_compared_by_class(compare, tmp_path, rows):
    classes = [[*row[:2], 1 + (row[2] > 1.6) + (row[2] > 6.3)] for row in rows]
    labels = write_csv(tmp_path / "classes.csv", classes, ("file", "specimen", "class"))
    assert "Right class" in compare(SIMULATED_BUNDLE, "shipped", status=1, labels=labels)
    other = copy_bundle(tmp_path / "other", boundaries_um=(1, 3))
    assert "different classes" in compare(SIMULATED_BUNDLE, other, status=2, labels=labels)


def test_images_of_another_size_are_named(compare, tmp_path):
    assert "takes 800 x 480" in compare(SIMULATED_BUNDLE, copy_bundle(tmp_path / "b", width_px=800), status=2)
