"""Splits that keep each specimen or scene on one side."""

import warnings

from sklearn.model_selection import StratifiedGroupKFold

from training.task import Array, Rows, Split


def grouped_folds(rows: Rows, groups: Array, strata: Array, folds: int, seed: int) -> list[Split]:
    """Cut `rows` into at most `folds` folds. `groups` and `strata` cover all of a task's samples."""
    splitter = StratifiedGroupKFold(min(folds, len(set(groups[rows]))), shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # a rare class misses some folds
        cuts = list(splitter.split(rows, strata[rows], groups[rows]))
    return [Split(rows[train], rows[test]) for train, test in cuts if len(test)]
