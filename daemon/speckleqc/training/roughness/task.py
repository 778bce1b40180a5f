"""The roughness model as a task for the training path, judged by nested cross-validation."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
import optuna
from threadpoolctl import threadpool_limits

from speckleqc.inference.bundle import Bundle
from speckleqc.inference.runner import Runner
from speckleqc.roughness.bands import band_inputs, capped, distances, widths
from speckleqc.roughness.grade import COVERAGE, Bands, RoughnessManifest
from speckleqc.roughness.model import HALF_WIDTH, RoughnessModel, class_edges, network_inputs
from speckleqc.roughness.screen import haze_features, hidden_roughness, refusal
from speckleqc.roughness.texture import PREPROCESSING
from speckleqc.training.roughness.bands import Teacher, distil, fit_bands
from speckleqc.training.roughness.baselines import baselines
from speckleqc.training.roughness.card import REPEAT_SHOTS, card, figure
from speckleqc.training.roughness.data import Samples, load
from speckleqc.training.roughness.mishaps import THIN_COPIES
from speckleqc.training.roughness.scores import Evaluation, HeldOut
from speckleqc.training.roughness.screen import fit_screen, weighted_quantile
from speckleqc.training.roughness.spoilage import fit_spoilage
from speckleqc.training.splits import grouped_folds
from speckleqc.training.task import Array, Fitted, Outcome, Params, Report, Rows, Split

if TYPE_CHECKING:
    from speckleqc.training.roughness.network import Learner

IMAGE_SHARES = (0.1, 0.2, 0.35)  # of the answer; the band branch gives the rest
HAZY_WEIGHT = 0.1  # of a hazy copy, against its sound image
MAX_HAZY_DISTANCE = 5  # in deviations of the sound images: a farther copy only distracts, and is refused
HEADROOM = 0.5  # of the output's range past the smoothest and the roughest label


def task(options: argparse.Namespace) -> "RoughnessTask":
    # The network is so small that a second thread costs more than it gives.
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", TF_ENABLE_ONEDNN_OPTS="0")
    threadpool_limits(1)
    samples = load(options)
    if not samples.named_specimens:
        print(REPEAT_SHOTS, file=sys.stderr)
    return RoughnessTask(samples, options)


class RoughnessTask:
    search_folds = 3

    def __init__(self, samples: Samples, options: argparse.Namespace) -> None:
        self._samples, self._options = samples, options
        self._features = np.array([haze_features(texture) for texture in samples.textures])
        self._inputs = network_inputs(samples.textures, self._features)  # each fit scales the bands anew
        self._pull = np.sqrt(samples.weights)  # a repeat shot tells something new, but less than a specimen
        self._branch_answers: dict[str, Array] = {}
        self.groups, self.strata = samples.specimens, samples.classes
        self.defaults: Params = {"learning_rate": 0.008, "weight_decay": 0.0003, "dropout": 0.1}
        settings = {
            key: value for key, value in vars(options).items() if key not in ("out", "labels", "minutes")
        }
        self.fingerprint: str = joblib.hash((self._features, samples.levels, self.groups, settings))

    def splits(self) -> list[Split]:
        """Folds that are only there to be scored, and then all the images, for the model that ships."""
        rows, options = np.arange(len(self.groups)), self._options
        repeats = [
            grouped_folds(rows, self.groups, self.strata, options.folds, options.seed + repeat)
            for repeat in range(options.repeats)
        ]
        return [*(fold for folds in repeats for fold in folds), Split(rows, rows[:0])]

    def suggest(self, trial: optuna.Trial) -> Params:
        return {
            "learning_rate": trial.suggest_float("learning_rate", 0.003, 0.02, log=True),
            "weight_decay": trial.suggest_float("weight_decay", 3e-5, 1e-2, log=True),
            "dropout": trial.suggest_float("dropout", 0, 0.3),
        }

    def score(self, params: Params, fold: Split) -> float:
        errors = self._answers(params, fold).mean(axis=1) - self._samples.levels[fold.test]
        return -float(np.average(np.abs(errors), weights=self._pull[fold.test]))

    def fit(self, params: Params, rows: Rows) -> Fitted:
        """The blend, the interval and the screen come from held-out folds of `rows`."""
        samples, seed = self._samples, self._options.seed
        folds = grouped_folds(rows, self.groups, self.strata, self.search_folds, seed)
        tested = np.concatenate([fold.test for fold in folds])
        answers = np.concatenate([self._answers(params, fold) for fold in folds])
        errors = {
            share: np.abs(answers @ (share, 1 - share) - samples.levels[tested]) for share in IMAGE_SHARES
        }
        share = min(errors, key=lambda share: errors[share] @ self._pull[tested])
        screen = fit_screen(samples.textures, samples.spoiled, samples.weights, rows, folds)
        spoilage, hazes = fit_spoilage(samples.textures, samples.hazy, samples.weights, rows, folds, seed)
        hidden = np.array([hidden_roughness(spoilage, samples.textures[row], hazes[row]) for row in tested])

        levels = samples.levels[rows]
        found = np.concatenate([distances(self._bands(train), self._features[test]) for train, test in folds])
        bands = self._bands(rows, weighted_quantile(found, samples.weights[tested], 0.5))
        teacher, examples = self._train_branches(params, rows)
        student = distil(teacher, examples, bands.whitening, seed)
        network = self._learner.export(student, share, (levels.min() - HEADROOM, levels.max() + HEADROOM))
        # The held-out answers are the teacher's, so add what the student gets wrong in imitating it.
        seen = capped(self._features[tested], bands.max_shading)
        answers[:, 1] += student.predict(band_inputs(bands, seen)) - teacher.predict(seen)
        calibration = {
            "hyperparameters": {**params, "image_share": share},
            "error_scale": self._error_scale(
                answers @ (share, 1 - share), widths(bands, found), hidden, tested
            ),
            "bands": bands,
            "spoilage": spoilage,
            "screen": screen,
        }
        inputs = self._inputs_of(rows) | {"bands": band_inputs(bands, self._features[rows])}
        return Fitted(network, inputs, calibration)

    def evaluate(self, fitted: Fitted, model: bytes, split: Split) -> Evaluation:
        """Grade the test rows through the daemon's own code."""
        samples = self._samples
        manifest = self._manifest(model, fitted.extra)
        grader = RoughnessModel(Bundle(manifest, model, checksum=""))
        readings = {
            name: [
                (grader.read(textures[row]), refusal(manifest.screen, manifest.spoilage, textures[row]))
                for row in split.test
            ]
            for name, textures in {"": samples.textures, **samples.mishaps}.items()
        }
        float_levels = [
            _float_level(fitted.network, grader.inputs(samples.textures[row])) for row in split.test
        ]
        edges = class_edges(manifest.classes, manifest.boundaries_um)
        others = baselines(samples, split) if len(split.test) else {}
        float_ra_um = None if samples.ra_um is None else np.exp(float_levels)
        others["This model before int8"] = (1 + np.searchsorted(edges, float_levels), float_ra_um)
        return Evaluation(manifest, readings.pop(""), readings, others)

    def report(self, outcomes: Sequence[Outcome]) -> Report:
        held_out = HeldOut(self._samples, outcomes[:-1])
        manifest = outcomes[-1].evaluation.manifest
        validated = {
            "scores": held_out.scores(),
            "supported_limits": held_out.supported(manifest.ra_range_um),
        }
        manifest = manifest.model_copy(update=validated)
        return Report(manifest, card(manifest, held_out, self._options), figure(held_out))

    @cached_property
    def _learner(self) -> "Learner":
        from speckleqc.training.roughness.network import (
            Learner,
        )  # here, so that bad labels are reported at once

        return Learner(self._inputs, self._options.seed)

    def _bands(self, rows: Rows, usual_distance: float = 1) -> Bands:
        return fit_bands(self._features[rows], self.groups[rows], usual_distance)

    def _train_branches(self, params: Params, rows: Rows) -> tuple[Teacher, Array]:
        """The band branch's teacher and its examples. Thinly hazed copies teach it to read through haze."""
        levels, pull = self._samples.levels[rows], self._pull[rows]
        self._learner.fit(self._inputs_of(rows), levels, pull, params)
        copies = np.concatenate([self._features[rows, None], self._samples.hazy[rows, THIN_COPIES]], axis=1)
        bands = self._bands(rows)
        near = np.sqrt((band_inputs(bands, copies) ** 2).mean(axis=2)) < MAX_HAZY_DISTANCE
        near[:, 0] = True
        copies, (image, copy) = capped(copies, bands.max_shading), near.nonzero()
        pulls = pull[image] * np.where(copy, HAZY_WEIGHT, 1)
        return Teacher(copies[near], levels[image], pulls, copies[:, 0]), copies[near]

    def _answers(self, params: Params, fold: Split) -> Array:
        """(test rows, 2): the answers of the image and band branches. `fit` reuses the search's."""
        key = joblib.hash((params, fold))
        if key not in self._branch_answers:
            teacher, _ = self._train_branches(params, fold.train)
            bands = teacher.predict(capped(self._features[fold.test], self._bands(fold.train).max_shading))
            image = self._learner.predict(self._inputs_of(fold.test))
            self._branch_answers[key] = np.column_stack([image, bands])
        return self._branch_answers[key]

    def _inputs_of(self, rows: Rows) -> dict[str, Array]:
        return {name: values[rows] for name, values in self._inputs.items()}

    def _error_scale(self, answers: Array, width: Array, hidden: Array, rows: Rows) -> float:
        """The daemon multiplies each image's interval by `width`, and adds `hidden` to its upper end."""
        samples = self._samples
        if samples.ra_um is not None:
            shortfalls = samples.levels[rows] - answers
            errors = np.maximum(shortfalls - hidden, -shortfalls) / width
            return max(weighted_quantile(errors, samples.weights[rows], COVERAGE) / HALF_WIDTH, 0.01)
        # A class says only which edges the level lies between, so take the scale that makes that likeliest.
        scales = np.geomspace(0.03, 1, 40)[:, None]
        edges = np.array([-np.inf, *class_edges(samples.class_count, None), np.inf])
        lower, upper = (
            np.tanh((edges[samples.classes[rows] + side] - answers) / (2 * scales * width))
            for side in (-1, 0)
        )
        likelihoods = np.log(upper - lower + 1e-6) @ samples.weights[rows]
        return float(scales[np.argmax(likelihoods), 0])

    def _manifest(self, model: bytes, calibration: dict[str, Any]) -> RoughnessManifest:
        samples, options = self._samples, self._options
        source = (
            "Simulated surfaces, with the simulator's Ra as truth." if options.simulate else options.credit
        )
        return RoughnessManifest(
            name=options.name,
            data=f"{len(self.groups)} images of {self.groups.max() + 1} specimens. {source}",
            simulated=bool(options.simulate),
            seed=options.seed,
            preprocessing=PREPROCESSING,
            levelled=True,
            image_ids=tuple(samples.image_ids),
            scores={},
            height_px=samples.shape[0],
            width_px=samples.shape[1],
            magnification=options.magnification,
            lighting=options.lighting,
            classes=samples.class_count,
            boundaries_um=samples.boundaries_um,
            ra_range_um=None if samples.ra_um is None else np.exp(Runner(model).output_range).tolist(),
            **calibration,
        )


def _float_level(network: Any, inputs: dict[str, Array]) -> float:
    return float(network.predict_on_batch([inputs[tensor.name] for tensor in network.inputs])[0, 0])
