"""keras-tuner's search algorithms, with state that outlasts a kill or a full disk.

keras-tuner rewrites its files in place. So it works on a copy of the project folder, and each file
that it has changed then replaces the real one whole.
"""

import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import keras_tuner
from keras_tuner.engine.base_tuner import BaseTuner
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_vqa.files import drafting, explaining_full_disk, locked, replacing

OBJECTIVE = keras_tuner.Objective("val_accuracy", "max")
ORACLES = {
    "random": keras_tuner.oracles.RandomSearchOracle,
    "bayesian": keras_tuner.oracles.BayesianOptimizationOracle,
    "hyperband": keras_tuner.oracles.HyperbandOracle,
}

_STATE = "oracle.json"


def role() -> str:
    """`chief` or `worker` in keras-tuner's distributed mode, and otherwise `alone`."""
    if "KERASTUNER_ORACLE_IP" not in os.environ:
        return "alone"
    return "chief" if "chief" in os.environ.get("KERASTUNER_TUNER_ID", "") else "worker"


def run_search(
    project: Path,
    search: str,
    options: Mapping[str, Any],
    declare: Callable[[keras_tuner.HyperParameters], Any],
    run_trial: Callable[[Trial], dict[str, float]],
) -> Trial | None:
    """Run the trials that `project` does not hold yet, and return the best of all.

    A worker gets None if no trial had finished when it ran out of work.

    Args:
        search: A name in `ORACLES`, which takes the `options`.
        declare: Draws every hyperparameter, which tells the oracle its space.
        run_trial: Returns a trial's metrics. Its error stops the search.
    """
    busy = f"Another process is searching in {project.parent}."
    name = os.environ.get("KERASTUNER_TUNER_ID", "tuner0")
    with (
        locked(project, busy) if role() == "alone" else nullcontext(),
        explaining_full_disk(project),
        drafting(project / f"{name}.copy") as copy,
    ):
        oracle = _saving_whole(ORACLES[search], copy, project)(OBJECTIVE, **options)
        oracle.verbose = 0
        tuner = BaseTuner(oracle, declare, directory=str(copy.parent), project_name=copy.name)
        if role() != "worker" and (project / _STATE).exists():
            _restore(oracle, project, copy)
        if role() != "chief":
            return _run_trials(tuner.oracle, tuner.tuner_id, run_trial)
        tuner.search()  # Serves the workers until they have finished.
        return _best(oracle)


def _run_trials(
    oracle: Any, tuner_id: str, run_trial: Callable[[Trial], dict[str, float]]
) -> Trial | None:
    """As `BaseTuner.search`, which would record an error as a bad trial and go on."""
    while True:
        best = _best(oracle)  # Asked first: a chief that has said "stop" may be gone.
        trial = oracle.create_trial(tuner_id)
        if trial.status == TrialStatus.STOPPED:
            return best
        if trial.status == TrialStatus.IDLE:  # The next trial depends on another worker's.
            time.sleep(1)
            continue
        oracle.update_trial(trial.trial_id, run_trial(trial))
        trial.status = TrialStatus.COMPLETED
        oracle.end_trial(trial)


def _best(oracle: Any) -> Trial | None:
    return next((t for t in oracle.get_best_trials() if t.status == TrialStatus.COMPLETED), None)


def _saving_whole(kind: Any, copy: Path, project: Path) -> Any:
    class SafeOracle(kind):
        def save(self) -> None:
            super().save()
            for name in _state_files(copy):
                content, kept = (copy / name).read_bytes(), project / name
                if not kept.exists() or kept.read_bytes() != content:
                    with replacing(kept) as temporary:
                        temporary.write_bytes(content)

        def end_trial(self, trial: Trial) -> None:
            super().end_trial(trial)
            self.save()  # It saved itself while the trial still counted as running.

    return SafeOracle


def _restore(oracle: Any, project: Path, copy: Path) -> None:
    for name in _state_files(project):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(project / name, copy / name)
    oracle.reload()
    # A kill can leave the file of a trial that the oracle's own file does not know.
    oracle.trials = {trial_id: oracle.trials[trial_id] for trial_id in oracle.start_order}


def _state_files(folder: Path) -> list[Path]:
    """The oracle's own comes last, since it refers to the trials'."""
    return [*(file.relative_to(folder) for file in folder.glob("trial_*/trial.json")), Path(_STATE)]
