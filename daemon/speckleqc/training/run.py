"""The one training path: for each split, search, train, quantise and evaluate; then write the bundle."""

import argparse
import shutil
import time
from pathlib import Path

import joblib
import keras
import optuna
import tensorflow as tf
from tqdm import tqdm

from speckleqc.training.quantise import quantise
from speckleqc.training.search import open_storage, search
from speckleqc.training.task import Outcome, Report, Task
from speckleqc.training.write import write_bundle

SEARCH_SHARE = 0.5  # of a split's time; training and conversion need the rest


def train(task: Task, options: argparse.Namespace) -> Report:
    """Write the bundle `options.out`. Finished splits and trials are kept beside it until then."""
    tf.config.experimental.enable_op_determinism()
    deadline = time.monotonic() + 60 * options.minutes
    run_id = joblib.hash((task.fingerprint, options.seed, options.trials))[:12]
    out: Path = options.out.resolve()
    work = out.with_name(f".{out.name}.{run_id}.training")
    work.mkdir(parents=True, exist_ok=True)
    storage = open_storage(options.storage or f"sqlite:///{work / 'search.db'}")

    splits = task.splits()
    outcomes = []
    for index, split in enumerate(tqdm(splits, desc="training", unit="split")):
        saved = work / f"split-{index}"
        if not saved.exists():
            study = optuna.create_study(
                storage=storage, study_name=f"{run_id}-{index}", direction="maximize", load_if_exists=True
            )
            seconds = SEARCH_SHARE * (deadline - time.monotonic()) / (len(splits) - index)
            params = search(
                task, split.train, study, trials=options.trials, seconds=seconds, seed=options.seed
            )
            keras.backend.clear_session()
            keras.utils.set_random_seed(options.seed)
            fitted = task.fit(params, split.train)
            model = quantise(fitted)
            joblib.dump(Outcome(split, params, model, task.evaluate(fitted, model, split)), work / "partial")
            (work / "partial").replace(saved)
        outcomes.append(joblib.load(saved))

    report = task.report(outcomes)
    write_bundle(out, work, outcomes[-1].model, report)
    shutil.rmtree(work)
    return report
