from argparse import Namespace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest

from speckleqc.displacement.overlap.network import OverlapModel
from speckleqc.errors import InputError
from speckleqc.synth.motions import Shift
from speckleqc.synth.scenes import make_scene

pytestmark = pytest.mark.skipif(
    not find_spec("tensorflow"), reason="needs the train extra: pip install '.[train]'"
)


@pytest.fixture
def site(tmp_path):
    folder = tmp_path / "site"
    folder.mkdir()
    for seed in range(2):
        cv2.imwrite(str(folder / f"{seed}.png"), make_scene(seed, (420, 700)).reference)
    return folder


@pytest.mark.parametrize("seed", range(5))
def test_shifted_regions_hold_the_material_that_their_labels_say(seed):
    from speckleqc.training.overlap.data import shifted_regions

    scene = shifted_regions(np.random.default_rng(seed), make_scene(seed, (700, 500)).reference)
    truth = scene.truth()
    assert (truth.share == 1).any()
    for row, column in np.argwhere(truth.share == 1):
        top, left = 50 * row + int(truth.dy[row, column]), 50 * column + int(truth.dx[row, column])
        before = scene.reference[50 * row :, 50 * column :][:50, :50]
        assert np.corrcoef(before.ravel(), scene.image[top:, left:][:50, :50].ravel())[0, 1] > 0.55


@pytest.mark.parametrize(("shape", "cause"), [((399, 900), "at least 400 px"), ((500, 500), "blank")])
def test_a_useless_site_image_is_named_before_training(site, shape, cause):
    from speckleqc.training.overlap.data import make_cells

    cv2.imwrite(str(site / "bad.png"), np.zeros(shape, np.uint8))
    with pytest.raises(InputError, match=rf"bad\.png.*{cause}"):
        make_cells(0, 20, sorted(site.iterdir()))


def test_a_trial_scores_the_same_whatever_ran_before_it():
    from optuna.trial import FixedTrial

    from speckleqc.training.overlap import task as overlap

    task = overlap.task(Namespace(seed=0, scenes=20, images=None, network="context"))
    params = task.suggest(FixedTrial(task.defaults)) | {"epochs": 2}
    assert task.score(params, task.splits()[0]) == task.score(params, task.splits()[0])


def test_a_small_run_on_site_images_gives_a_bundle_that_the_product_runs(site, tmp_path, monkeypatch):
    import train
    from speckleqc.training.overlap import task as overlap

    monkeypatch.setitem(overlap.PAPER_BEST, "epochs", 1)  # this network is only a row of the card
    monkeypatch.setitem(overlap.DEFAULTS["context"], "epochs", 15)
    out = tmp_path / "line-3"
    assert train.main(["overlap", "--out", str(out), "--images", str(site), "--scenes", "50"]) == 0
    model = OverlapModel.load(out)
    assert not model.bundle.manifest.simulated
    assert model.bundle.manifest.scores["accuracy"] > 0.7
    card = (out / "card.md").read_text()
    assert "two-channel recipe" in card
    assert "site's held-out images" in card
    scene = make_scene(77, (400, 400), Shift(-22, 5))
    assert np.median(model.choose(scene.reference, scene.image, 50, scene.truth().measurable)) == 0.5
