"""A report's charts, each as an SVG data URL."""

import base64
import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from keras_vqa.pictures import calibration_chart, line_chart

_CURVES = {
    "Accuracy (%)": {"accuracy": "Training, with dropout", "val_accuracy": "Validation"},
    "Loss": {"loss": "Training", "val_loss": "Validation"},
}


def training(history: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """A chart for each of accuracy and loss that the history holds."""
    urls = {}
    for title, keys in _CURVES.items():
        lines = {}
        for key, name in keys.items():
            if rows := [row for row in history if key in row]:
                lines[name] = [row["epoch"] for row in rows], [row[key] for row in rows]
        if lines:
            urls[title] = _url(line_chart(lines, "Epoch", title))
    return urls


def coverage(curve: tuple[np.ndarray, np.ndarray, np.ndarray]) -> str:
    """A `coverage_curve`, at each whole percent of the questions."""
    places = np.searchsorted(curve[1], np.arange(2, 101)).clip(max=len(curve[1]) - 1)
    _, answered, accuracy = np.array(curve)[:, np.unique(places)]
    line = {"Most confident first": (answered, accuracy)}
    return _url(line_chart(line, "Questions answered (%)", "Accuracy (%)"))


def calibration(bins: Sequence[tuple[float, float, int]]) -> str:
    """Accuracy against confidence."""
    return _url(calibration_chart(bins))


def _url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
