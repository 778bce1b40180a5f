"""The training path, from the command line to the daemon's loader."""

import json
import logging
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.roughness import copy_bundle, labelled_images, surface, write_csv

pytest.importorskip("optuna", reason="needs the train extra: pip install '.[train]'")

import optuna

import train
from speckleqc.inference.runner import Runner
from speckleqc.roughness.model import RoughnessModel
from speckleqc.roughness.texture import describe, working_image
from speckleqc.training.roughness.support import supported_limits
from speckleqc.training.search import open_storage, search
from speckleqc.training.splits import grouped_folds


class Parabola:
    """A task that is only searched."""

    groups = np.arange(12) // 2
    strata = np.zeros(12)
    search_folds = 2

    def __init__(self, interrupt_at=None):
        self.defaults, self.tried, self.interrupt_at = {"x": 0.0}, [], interrupt_at

    def suggest(self, trial):
        return {"x": trial.suggest_float("x", 0, 1)}

    def score(self, params, fold):
        if len(self.tried) == self.interrupt_at:
            raise KeyboardInterrupt
        self.tried.append(params["x"])
        return -((params["x"] - 0.7) ** 2)


def run_search(task, database, seconds=60):
    storage = open_storage(f"sqlite:///{database}")
    study = optuna.create_study(storage=storage, study_name="s", direction="maximize", load_if_exists=True)
    return search(task, np.arange(12), study, trials=6, seconds=seconds, seed=1)


@pytest.fixture
def quick(monkeypatch):
    pytest.importorskip("tensorflow", reason="needs the train extra: pip install '.[train]'")
    monkeypatch.setattr("speckleqc.training.roughness.network.STEPS", 40)


def arguments(labels, out, *more):
    return ["roughness", "--labels", str(labels), "--out", str(out), "--folds", "2", *more]


def read(model, ra_um):
    return model.read(describe(working_image(surface(99, ra_um))))


@given(
    st.lists(st.integers(0, 9), min_size=4, max_size=40).filter(lambda g: len(set(g)) > 1), st.integers(2, 6)
)
def test_no_group_is_on_both_sides_of_a_fold(groups, count):
    groups, rows = np.array(groups), np.arange(len(groups))
    folds = grouped_folds(rows, groups, groups % 3, count, seed=0)
    assert sorted(np.concatenate([fold.test for fold in folds])) == rows.tolist()
    assert not any(set(groups[fold.train]) & set(groups[fold.test]) for fold in folds)


def test_resumed_search_tries_what_an_unbroken_one_does(tmp_path):
    whole, broken, resumed = Parabola(), Parabola(interrupt_at=6), Parabola()
    best = run_search(whole, tmp_path / "whole.db")
    with pytest.raises(KeyboardInterrupt):
        run_search(broken, tmp_path / "broken.db")
    assert run_search(resumed, tmp_path / "broken.db") == best
    assert broken.tried + resumed.tried == whole.tried
    assert len(set(whole.tried)) == 6
    assert best["x"] == min(whole.tried, key=lambda x: abs(x - 0.7))


def test_an_interrupted_search_prints_no_traceback(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("optuna"), "propagate", True)
    with pytest.raises(KeyboardInterrupt):
        run_search(Parabola(interrupt_at=0), tmp_path / "search.db")
    assert "Traceback" not in caplog.text


def test_search_without_time_gives_the_defaults(tmp_path):
    assert run_search(Parabola(), tmp_path / "search.db", seconds=0) == {"x": 0}


def test_ra_model_survives_an_interruption_and_runs_in_the_daemons_loader(tmp_path, quick, monkeypatch):
    from speckleqc.training import run

    out = copy_bundle(tmp_path / "bundle")
    labels = write_csv(tmp_path / "labels.csv", labelled_images(tmp_path, 24))
    command = arguments(labels, out, "--trials", "2", "--boundaries", "1", "3", "8", "--credit", "A | <b>")
    conversions, quantise = [], run.quantise

    def interrupted_once(fitted):
        conversions.append(fitted)
        if len(conversions) == 2:
            raise KeyboardInterrupt
        return quantise(fitted)

    monkeypatch.setattr(run, "quantise", interrupted_once)
    assert train.main(command) == 130
    assert RoughnessModel.load(out).bundle.manifest.name == "simulated"
    assert train.main(command) == 0
    assert len(conversions) == 4  # three splits, and the one that was cut short
    assert not list(tmp_path.glob(".*"))

    model = RoughnessModel.load(out)
    runner = Runner(model.bundle.model)
    assert {tensor["dtype"] for tensor in [*runner.inputs.values(), runner.output]} == {np.int8}
    assert [read(model, ra_um).roughness_class for ra_um in (0.6, 1.8, 5, 13)] == [1, 2, 3, 4]
    assert read(model, 4).ra_um == pytest.approx(4, rel=0.25)
    assert model.bundle.manifest.scores["mean_ra_error_um"] < 2
    card = (out / "card.md").read_text(encoding="utf-8")
    assert r"A \| \<b>" in card
    assert str(tmp_path) not in card + (out / "manifest.json").read_text()


def test_a_limit_is_supported_only_with_enough_specimens_beyond_it_that_do_not_pass():
    ra_um = np.arange(1.0, 61)
    intervals_um = ra_um[:, None] * [0.9, 1.1]
    intervals_um[(ra_um > 20) & (ra_um < 28), 1] = 19.5  # these read too smooth

    def upper_limits(graded):
        return supported_limits(ra_um, intervals_um, graded, np.arange(60), (0.5, 100)).max_ra_um

    assert upper_limits(ra_um > 0) == [(0.51, 19), (24, 50)]
    assert upper_limits((ra_um <= 20) | (ra_um >= 28)) == [(0.51, 50)]


def test_classes_alone_give_no_ra_and_no_specimens_give_a_warning(tmp_path, quick, capsys):
    rows = [[name, 1 + (ra_um > 3)] for name, _, ra_um in labelled_images(tmp_path, 16)]
    labels = write_csv(tmp_path / "labels.csv", rows, ["file,class"])
    assert train.main(arguments(labels, tmp_path / "bundle", "--trials", "0")) == 0
    assert "repeat shots" in capsys.readouterr().err
    assert "repeat shots" in (tmp_path / "bundle/card.md").read_text(encoding="utf-8")
    model = RoughnessModel.load(tmp_path / "bundle")
    smooth, rough = read(model, 0.8), read(model, 12)
    assert (smooth.roughness_class, rough.roughness_class, rough.ra_um, rough.interval_um) == (
        1,
        2,
        None,
        None,
    )
    assert rough.probabilities[1] > 0.8


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("notes.txt", "mine", "no part of a bundle"),
        ("manifest.json", json.dumps({"format": 99, "kind": "roughness"}), "Upgrade"),
        ("manifest.json", json.dumps({"format": 1, "kind": "overlap"}), "another kind"),
    ],
)
def test_other_folders_are_left_untouched(tmp_path, capsys, name, text, expected):
    (tmp_path / name).write_text(text)
    assert train.main(arguments("labels.csv", tmp_path)) == 2
    assert expected in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_without_tensorflow_it_says_what_to_install(tmp_path):
    code = "import sys, train; sys.modules.update(keras=None, tensorflow=None); "
    code += "sys.exit(train.main(sys.argv[1:]))"
    command = [sys.executable, "-c", code, "roughness", "--simulate", "10", "--out", tmp_path / "bundle"]
    result = subprocess.run(
        command, cwd=train.__file__.removesuffix("train.py"), capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "pip install '.[train]'" in result.stderr
