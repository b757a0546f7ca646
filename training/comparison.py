"""An ablation's table and plots."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from scipy import stats

from keras_vqa.files import replacing
from keras_vqa.pictures import line_chart
from keras_vqa.pictures.figures import BLUE
from keras_vqa.scoring.results import write_csv

_FURTHER_SCORES = ("wups_0.9", "wups_0.0", "dropout_gap")
_CURVES = {"val_accuracy": "Validation accuracy (%)", "val_output_distance": "Output distance"}


class Trial(NamedTuple):
    seed: int
    folder: Path
    scores: dict[str, Any]
    history: list[dict[str, float]]


def margin_of_difference(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Half the width of Welch's 95% interval for the difference of two means."""
    if min(len(first), len(second)) < 2:
        return None
    variances = [stdev(values) ** 2 / len(values) for values in (first, second)]
    if not sum(variances):
        return 0.0
    spread = sum(
        v**2 / (len(values) - 1) for v, values in zip(variances, (first, second), strict=True)
    )
    return float(stats.t.ppf(0.975, sum(variances) ** 2 / spread)) * math.sqrt(sum(variances))


def write_comparison(trials: Mapping[str, Sequence[Trial]], out: Path) -> list[dict[str, Any]]:
    accuracy = {name: [t.scores["accuracy"] for t in runs] for name, runs in trials.items()}
    baseline, rows = next(iter(accuracy.values())), []
    for name, runs in trials.items():
        values = accuracy[name]
        row = {
            "accuracy": fmean(values),
            "sd": stdev(values) if len(values) > 1 else None,
            "difference": None if values is baseline else fmean(values) - fmean(baseline),
            "ci95": None if values is baseline else margin_of_difference(values, baseline),
            **{
                k: fmean(t.scores[k] for t in runs)
                for k in _FURTHER_SCORES
                if all(k in t.scores for t in runs)
            },
        }
        rounded = {key: None if value is None else round(value, 2) for key, value in row.items()}
        rows.append({"variant": name, "seeds": len(runs), **rounded})
    header = list(dict.fromkeys(key for row in rows for key in row))
    write_csv(out / "table.csv", header, ([row.get(key) for key in header] for row in rows))
    every_run = (
        [name, t.seed, t.scores["accuracy"], t.folder.relative_to(out).as_posix()]
        for name, runs in trials.items()
        for t in runs
    )
    write_csv(out / "runs.csv", ["variant", "seed", "accuracy", "folder"], every_run)
    for name, figure in ({"accuracy": _dot_plot(accuracy)} | _curves(trials)).items():
        with replacing(out / f"{name}.png") as temporary:
            figure.savefig(temporary, dpi=130)
    return rows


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
