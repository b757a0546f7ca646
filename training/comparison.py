"""An ablation's table and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from keras_vqa.pictures import line_chart, save_figure
from keras_vqa.pictures.figures import BLUE
from keras_vqa.runs.folder import History
from keras_vqa.scoring.results import write_csv
from keras_vqa.training.callbacks import best_epoch

Row = dict[str, Any]

_CURVES = {"val_accuracy": "Validation accuracy (%)", "val_output_distance": "Output distance"}


class Trial(NamedTuple):
    """One run of a variant. `scores` are its best epoch's, with the last epoch's under `last`."""

    seed: int
    folder: Path
    scores: dict[str, Any]
    history: History


def margin_of_difference(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Half the width of Welch's 95% interval for the difference of two means."""
    if min(len(first), len(second)) < 2:
        return None
    # Moving a sample leaves the width alone, and SciPy warns of equal values unless they are 0.
    moved = [np.subtract(values, values[0]) for values in (first, second)]
    low, high = stats.ttest_ind(*moved, equal_var=False).confidence_interval()
    return float(np.nan_to_num((high - low) / 2))


def write_comparison(trials: Mapping[str, Sequence[Trial]], out: Path) -> list[Row]:
    """Write a study's tables and plots, and return the rows of `table.csv`."""
    baseline = next(iter(trials.values()))
    rows = [
        {"variant": name, "seeds": len(runs), **_summary(runs, baseline)}
        for name, runs in trials.items()
    ]
    _write_rows(out / "table.csv", rows)
    every_run = [(name, trial) for name, runs in trials.items() for trial in runs]
    _write_rows(
        out / "runs.csv",
        [
            {
                "variant": name,
                "seed": trial.seed,
                "accuracy": trial.scores["accuracy"],
                "folder": trial.folder.relative_to(out).as_posix(),
                "last_accuracy": trial.scores["last"]["accuracy"],
            }
            for name, trial in every_run
        ],
    )
    _write_rows(
        out / "curves.csv",
        [{"variant": name, "seed": t.seed, **row} for name, t in every_run for row in t.history],
    )
    accuracy = {name: [t.scores["accuracy"] for t in runs] for name, runs in trials.items()}
    figures = {"accuracy": _dot_plot(accuracy)} | _curves(trials)
    for name, figure in figures.items():
        save_figure(figure, out / f"{name}.png", dpi=130)
    for name in _CURVES.keys() - figures.keys():  # An earlier study's.
        (out / f"{name}.png").unlink(missing_ok=True)
    return rows


def _summary(runs: Sequence[Trial], baseline: Sequence[Trial]) -> Row:
    best, best_baseline = ([trial.scores for trial in each] for each in (runs, baseline))
    last, last_baseline = ([scores["last"] for scores in each] for each in (best, best_baseline))
    at_last = _against(last, None if runs is baseline else last_baseline, "dropout_gap")
    row = {
        **_against(
            best, None if runs is baseline else best_baseline, "wups_0.9", "wups_0.0", "dropout_gap"
        ),
        "best_epoch": fmean(best_epoch(trial.history)["epoch"] for trial in runs),
        **{f"last_{key}": value for key, value in at_last.items()},
    }
    return {key: None if value is None else round(value, 2) for key, value in row.items()}


def _against(scores: list[Row], baseline: list[Row] | None, *further: str) -> Row:
    """The accuracy of some runs beside the baseline's, and the means of `further` scores."""
    ours, theirs = ([each["accuracy"] for each in runs] for runs in (scores, baseline or []))
    return {
        "accuracy": fmean(ours),
        "sd": stdev(ours) if len(ours) > 1 else None,
        "difference": fmean(ours) - fmean(theirs) if theirs else None,
        "ci95": margin_of_difference(ours, theirs),
        **{k: fmean(s[k] for s in scores) for k in further if all(k in s for s in scores)},
    }


def _write_rows(path: Path, rows: list[Row]) -> None:
    header = list(dict.fromkeys(key for row in rows for key in row))
    write_csv(path, header, ([row.get(key) for key in header] for row in rows))


def _dot_plot(accuracy: Mapping[str, Sequence[float]]) -> Figure:
    figure = Figure(figsize=(7, 1 + 0.35 * len(accuracy)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(fmean(next(iter(accuracy.values()))), color="grey", linestyle=":")
    for row, values in enumerate(accuracy.values()):
        axes.plot(values, [row] * len(values), "o", color=BLUE, alpha=0.5)
        axes.plot(fmean(values), row, "|", color="black", markersize=16)
    axes.set_yticks(range(len(accuracy)), list(accuracy), parse_math=False)
    axes.set(xlabel="Accuracy (%): each seed, and their mean", ylim=(len(accuracy) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _curves(trials: Mapping[str, Sequence[Trial]]) -> dict[str, Figure]:
    figures = {}
    for key, label in _CURVES.items():
        lines = {}
        for name, runs in trials.items():
            if key in runs[0].history[0]:
                epochs = zip(*(t.history for t in runs), strict=True)
                means = [fmean(row[key] for row in rows) for rows in epochs]
                lines[name] = (range(1, len(means) + 1), means)
        if lines:
            figures[key] = line_chart(lines, "Epoch", label)
    return figures
