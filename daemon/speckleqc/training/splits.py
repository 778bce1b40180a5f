"""Splits that keep each specimen or scene on one side."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from speckleqc.training.task import Array, Rows, Split


def grouped_folds(rows: Rows, groups: Array, strata: Array, folds: int, seed: int) -> list[Split]:
    """Cut `rows` into at most `folds` folds. `groups` and `strata` cover all of a task's samples."""
    folds = min(folds, len(set(groups[rows])))
    if np.unique(strata[rows], return_counts=True)[1].max() < folds:
        strata = np.zeros_like(strata)  # no class is large enough to spread over the folds
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # a rare class misses some folds
        cuts = list(splitter.split(rows, strata[rows], groups[rows]))
    return [Split(rows[train], rows[test]) for train, test in cuts if len(test)]
