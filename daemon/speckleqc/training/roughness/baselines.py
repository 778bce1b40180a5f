"""Simpler methods, tried on the same folds, that the network has to beat."""

import cv2
import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from speckleqc.training.roughness.data import Samples
from speckleqc.training.task import Array, Split

Answers = tuple[Array, Array | None]  # the test rows' classes, and their Ra in µm from a method that gives it


def baselines(samples: Samples, split: Split) -> dict[str, Answers]:
    train, test = split
    energies = np.array([texture.energies for texture in samples.textures])
    moments = np.array([(texture.mean, texture.deviation) for texture in samples.textures])
    histograms = [texture.histogram for texture in samples.textures]

    def answers(method: object, features: Array, labels: Array = samples.classes) -> Array:
        if len(set(labels[train])) == 1:
            method = DummyClassifier()
        model = make_pipeline(StandardScaler(), method).fit(features[train], labels[train])
        return np.asarray(model.predict(features[test]))

    nearest = [
        max(train, key=lambda other: cv2.compareHist(histograms[row], histograms[other], cv2.HISTCMP_CORREL))
        for row in test
    ]
    ra_um = samples.ra_um
    results: dict[str, Answers] = {
        "Most common class": (answers(DummyClassifier(), moments), None),
        "KNN on mean and deviation": (answers(KNeighborsClassifier(min(5, len(train))), moments), None),
        "Histogram comparison": (samples.classes[nearest], None if ra_um is None else ra_um[nearest]),
        "30 band energies, logistic and ridge regression": (
            answers(LogisticRegression(max_iter=1000), energies),
            None if ra_um is None else np.exp(answers(Ridge(), energies, samples.levels)),
        ),
    }
    if samples.squares:
        from speckleqc.training.roughness.paper import paper_recipe

        results["The paper's CNN + BiLSTM"] = (paper_recipe(samples, split), None)
    return results
