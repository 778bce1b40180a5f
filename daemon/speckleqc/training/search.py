"""Random search over hyperparameters, kept in a database so that it resumes and can be shared."""

import time

import numpy as np
import optuna
import sqlalchemy.exc
from optuna.trial import TrialState
from tqdm import tqdm

from speckleqc.errors import InputError
from speckleqc.training.splits import grouped_folds
from speckleqc.training.task import Params, Rows, Task

optuna.logging.set_verbosity(optuna.logging.ERROR)  # it warns of Ctrl-C with pages of traceback


def open_storage(url: str) -> optuna.storages.RDBStorage:
    try:
        return optuna.storages.RDBStorage(url)
    except (sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
        raise InputError(
            f"Cannot open the search's database ({type(error).__name__}). Give --storage a URL such as "
            "postgresql://user@host/database, check that it answers, and install its driver."
        ) from None


def search(task: Task, rows: Rows, study: optuna.Study, *, trials: int, seconds: float, seed: int) -> Params:
    """The best of `trials` trials, judged on `rows` alone. None starts once `seconds` have passed."""
    folds = grouped_folds(rows, task.groups, task.strata, task.search_folds, seed)
    deadline = time.monotonic() + seconds

    def count(state: TrialState) -> int:
        return len(study.get_trials(deepcopy=False, states=[state]))

    def objective(trial: optuna.Trial) -> float:
        # Seeded for each trial, so that neither a resumed run nor a second machine repeats a draw.
        study.sampler = optuna.samplers.RandomSampler(seed + trial.number - count(TrialState.FAIL))
        params = task.suggest(trial)
        trial.set_user_attr("params", params)
        return float(np.nan_to_num(np.mean([task.score(params, fold) for fold in folds]), nan=-np.inf))

    with tqdm(desc="search", total=trials, unit="trial", leave=False, disable=None) as progress:
        while (done := count(TrialState.COMPLETE)) < trials and time.monotonic() < deadline:
            progress.update(done - progress.n)
            if not done:
                study.enqueue_trial(task.defaults)
            study.optimize(objective, n_trials=1)
    return dict(study.best_trial.user_attrs["params"] if done else task.defaults)
