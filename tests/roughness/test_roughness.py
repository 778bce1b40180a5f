import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from speckleqc.errors import InputError
from speckleqc.images import image_files, read_image
from speckleqc.roughness.grade import SIMULATED_BUNDLE, Grade, read_roughness_bundle
from speckleqc.roughness.model import HALF_WIDTH, RoughnessModel
from speckleqc.roughness.screen import refusal
from speckleqc.roughness.texture import describe, working_image
from speckleqc.synth.rough import rough_surface


@pytest.fixture(scope="module")
def model():
    return RoughnessModel.load(SIMULATED_BUNDLE)


@pytest.fixture(scope="module")
def paper_model():
    return RoughnessModel.load()


@pytest.fixture(scope="module")
def rough_papers(shared):
    folder = shared / "data/roughness/paper"
    with (folder / "labels.csv").open(encoding="utf-8") as file:
        rows = {row["specimen"]: row for row in csv.DictReader(file) if float(row["ra_um"]) > 6.3}
    return [read_image(folder / row["file"]) for row in rows.values()]


def as_uint8(grey):
    return np.rint(grey).clip(0, 255).astype(np.uint8)


def share_refused(model, images):
    return np.mean([model.grade(image).refusal is not None for image in images])


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.floats(0.5, 18))
def test_class_ra_interval_and_probabilities_agree(model, seed, ra_um):
    grade = model.read(describe(working_image(rough_surface(seed, ra_um))))
    low, high = grade.interval_um
    assert low < grade.ra_um < high
    assert grade.ra_um == pytest.approx(ra_um, rel=0.3)
    assert grade.roughness_class == 1 + (grade.ra_um > 1.6) + (grade.ra_um > 6.3)
    assert sum(grade.probabilities) == pytest.approx(1)
    assert 1 + np.argmax(grade.probabilities) == grade.roughness_class
    assert (high <= 6.3) == (sum(grade.probabilities[:2]) >= 0.95)
    assert not grade.saturated


@pytest.mark.parametrize("seed", range(5))
def test_demo_surfaces_are_clearly_good_or_bad(model, seed):
    assert model.grade(rough_surface(seed, 2.5)).interval_um[1] < 4
    assert model.grade(rough_surface(seed, 12)).interval_um[0] > 8


def test_sixteen_bits_grade_as_eight(model):
    image = rough_surface(1, 3)
    assert model.grade(image.astype(np.uint16) * 257) == model.grade(image)


@pytest.mark.parametrize(
    ("code", "spoil"),
    [
        ("size", lambda image: image.T),
        ("size", lambda image: image[:1, :1]),
        ("dark", lambda image: image // 3),
        ("dark", lambda image: image * 0),
        ("saturated", lambda image: as_uint8(image * 1.8)),
        ("saturated", lambda image: cv2.circle(image, (300, 200), 90, 255, -1)),
        ("blurred", lambda image: cv2.blur(image, (7, 7))),
        ("unfamiliar", lambda image: np.random.default_rng(0).integers(60, 230, image.shape, np.uint8)),
    ],
)
def test_refusal_names_the_cause_and_gives_no_number(model, code, spoil):
    grade = model.grade(spoil(rough_surface(2, 8)))
    assert grade.refusal.code == code
    assert grade == Grade(refusal=grade.refusal)


@pytest.mark.parametrize(("end", "further"), [(0, min), (1, max)])
def test_output_at_an_end_of_its_range_is_flagged(model, end, further):
    texture = describe(working_image(rough_surface(3, 3)))
    rng = np.random.default_rng(0)
    for _ in range(40):  # no surface gets there, so climb to energies that do
        steps = rng.normal(0, 0.3, (10, len(texture.energies)))
        nearby = [texture, *(replace(texture, energies=texture.energies + step) for step in steps)]
        texture = further(nearby, key=lambda candidate: model.read(candidate).ra_um)
    assert model.read(texture).ra_um == pytest.approx(model.bundle.manifest.ra_range_um[end])
    assert model.read(texture).saturated


@pytest.mark.parametrize("ra_um", [25, 40, 100, 400])
def test_surface_rougher_than_any_in_training_does_not_read_smooth(model, ra_um):
    grade = model.grade(rough_surface(4, ra_um))
    assert grade.refusal or grade.ra_um > 16


@pytest.mark.parametrize("image", [np.zeros((480, 640)), np.zeros((480, 640, 3), np.uint8)])
def test_other_arrays_are_an_error(model, image):
    with pytest.raises(InputError, match="2-D uint8 or uint16"):
        model.grade(image)


def test_paper_model_refuses_blank_frames(paper_model):
    noise = np.random.default_rng(0).standard_normal((480, 640))
    blanks = [
        as_uint8(level + sigma * noise) for level in (0, 110, 150, 190, 255) for sigma in (0, 0.5, 2, 10)
    ]
    assert share_refused(paper_model, blanks) == 1


def test_blank_frames_from_a_compressing_camera_do_not_read_as_smooth_paper(paper_model):
    blanks = [
        cv2.imencode(".jpg", as_uint8(150 + sigma * noise), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        for noise in np.random.default_rng(0).standard_normal((10, 480, 640))
        for sigma, quality in ((2, 80), (3, 70), (4, 60))
    ]
    assert share_refused(paper_model, [cv2.imdecode(blank, cv2.IMREAD_GRAYSCALE) for blank in blanks]) == 1


@pytest.mark.parametrize("folder", ["roughness/metal", "displacement/laser", "displacement/clean"])
def test_paper_model_refuses_metal_and_speckle(paper_model, shared, folder):
    images = [read_image(path) for path in image_files(shared / "data" / folder)]
    resized = [cv2.resize(image, (640, 480), interpolation=cv2.INTER_AREA) for image in images]
    assert share_refused(paper_model, resized) >= 0.95


def test_rough_paper_out_of_focus_is_refused_not_read_as_smooth(paper_model, rough_papers):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (11, 11))
    assert share_refused(paper_model, rough_papers) <= 0.1
    grades = [paper_model.grade(cv2.filter2D(image, -1, disc / disc.sum())) for image in rough_papers]
    assert all(grade.refusal or grade.interval_um[1] > 6.3 for grade in grades)


def in_haze(image, share, level=None):
    return as_uint8(image + share * ((level or image.mean()) - image.astype(float)))


def with_rows(image, first, values):
    return np.vstack([image[:first], np.broadcast_to(as_uint8(values), image[first:].shape)])


SPOILS = {
    "haze": lambda image: in_haze(image, 0.15),
    "thick haze": lambda image: in_haze(image, 0.5),
    "bright haze": lambda image: in_haze(image, 0.25, 255),
    "dim lamp": lambda image: as_uint8(0.65 * image),
    "cut short": lambda image: with_rows(image, 150, 128),
    "last row smeared": lambda image: with_rows(image, 380, image[379]),
    "black corner": lambda image: cv2.circle(image.copy(), (0, 0), 280, 20, -1),
    "half out of focus": lambda image: with_rows(image, 240, cv2.blur(image, (7, 7))[240:]),
}


@pytest.mark.parametrize("spoil", SPOILS)
def test_no_spoiled_rough_paper_passes(paper_model, rough_papers, spoil):
    grades = [paper_model.grade(SPOILS[spoil](image)) for image in rough_papers]
    assert all(grade.refusal or grade.interval_um[1] > 6.3 for grade in grades)


@pytest.mark.parametrize("name", ["paper-cut-short.jpg", "paper-in-haze.png"])
def test_real_faults_are_refused(paper_model, shared, name):
    image = np.asarray(cv2.imread(str(shared / "data/faults" / name), cv2.IMREAD_GRAYSCALE))
    assert paper_model.grade(image).refusal


@pytest.mark.parametrize(
    "spoil",
    [
        lambda image: with_rows(image, 384, image.mean()),
        lambda image: with_rows(image, 384, image[283:379]),
        lambda image: with_rows(image, 240, rough_surface(2, 3)[240:]),
    ],
    ids=["blank", "repeated", "smoother"],
)
def test_a_region_that_is_not_the_surface_is_refused_and_not_averaged_in(model, spoil):
    assert model.grade(spoil(rough_surface(2, 8))).refusal.code in ("patchy", "unfamiliar")


@pytest.mark.parametrize(("other_um", "code"), [(8, None), (6.5, "patchy")])
def test_a_smoother_half_is_refused_by_its_step_alone(model, other_um, code):
    manifest = model.bundle.manifest
    spoilage = manifest.spoilage.model_copy(update={"max_deficits": np.full((2, 5), np.inf)})
    image = with_rows(rough_surface(2, 8), 240, rough_surface(2, other_um)[240:])
    refused = refusal(manifest.screen, spoilage, describe(working_image(image)))
    assert (refused and refused.code) == code


def test_a_dimmer_lamp_leaves_ra_alone(model):
    image = rough_surface(2, 8)
    assert model.grade(as_uint8(0.7 * image)).ra_um == pytest.approx(model.grade(image).ra_um, rel=0.04)


def test_thin_haze_widens_the_interval_and_thick_haze_is_refused(paper_model, rough_papers):
    def widths(share):
        grades = [paper_model.grade(in_haze(image, share)) for image in rough_papers]
        return [grade.interval_um[1] / grade.ra_um for grade in grades if not grade.refusal]

    assert np.median(widths(0.08)) > 1.05 * np.median(widths(0))
    assert widths(0.4) == []
    assert "hazy" in {paper_model.grade(in_haze(image, 0.4)).refusal.code for image in rough_papers}


def test_a_thin_even_haze_leaves_ra_alone(paper_model, rough_papers):
    def ra_um(image):
        return paper_model.read(describe(working_image(image))).ra_um

    ratios = [ra_um(in_haze(image, 0.15)) / ra_um(image) for image in rough_papers]
    assert np.median(ratios) == pytest.approx(1, abs=0.08)


def test_an_image_unlike_the_training_images_gets_a_wider_interval(paper_model):
    grade = paper_model.read(describe(working_image(rough_surface(1, 5))))
    assert (
        np.log(grade.ra_um / grade.interval_um[0])
        > 1.2 * HALF_WIDTH * paper_model.bundle.manifest.error_scale
    )


@pytest.mark.parametrize("folder", [None, SIMULATED_BUNDLE])
def test_the_intervals_of_the_shipped_bundles_held_in_validation(folder):
    assert read_roughness_bundle(folder).manifest.scores["interval_coverage"] > 0.85
