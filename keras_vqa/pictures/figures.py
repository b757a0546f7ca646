"""Matplotlib figures: one answer, and charts."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_vqa.files import PathLike, replacing
from keras_vqa.outputs import PICTURE_MARK
from keras_vqa.photos import Photo
from keras_vqa.pictures.overlay import attention_maps, preview

BLUE, AMBER = "#2563a8", "#c77700"

_CHART_SIZE = (4.6, 3.2)  # Small, so that its text stays legible on a phone.


def save_figure(figure: Figure, path: PathLike, dpi: int = 100) -> None:
    """Write a figure in the format that its name says, marked so that it may be replaced."""
    kind = Path(path).suffix.lower()[1:]
    mark: dict[str, Any] = {"metadata": {"Creator": PICTURE_MARK}}
    if kind in ("jpg", "jpeg"):
        mark = {"pil_kwargs": {"comment": PICTURE_MARK}}
    with replacing(path) as temporary:
        figure.savefig(temporary, format=kind, dpi=dpi, **mark)


def draw_answer(
    question: str,
    answers: Sequence[tuple[str, float]],
    *,
    photo: Photo | None = None,
    boxes: np.ndarray | None = None,
    region_attention: np.ndarray | None = None,
    word_attention: Sequence[tuple[str, float]] | None = None,
) -> Figure:
    """The photo, each glimpse's attention, the word attention and the top answers."""
    image = preview(photo)
    photos = [(image, "Photo")] * (photo is not None)
    photos += attention_maps(image, boxes, region_attention)
    charts: list[tuple[str, Any, str]] = [("Answers", answers, BLUE)]
    if word_attention:
        charts.insert(0, ("Word attention", word_attention, AMBER))
    count = len(photos) + len(charts)
    height = max(3.3, 1.2 + 0.2 * max(len(bars) for _, bars, _ in charts))
    figure = Figure(figsize=(3.4 * count, height), layout="constrained")
    question = textwrap.fill(textwrap.shorten(question, 200) or "...", 32 * count)
    figure.suptitle(question, parse_math=False, fontsize=13)
    panels = iter(figure.subplots(1, count, squeeze=False)[0])
    for (picture, title), axes in zip(photos, panels, strict=False):
        axes.imshow(picture)
        axes.set_title(title.replace(": ", "\n"), fontsize=10)
        axes.set_axis_off()
    for (title, bars, colour), axes in zip(charts, panels, strict=True):
        labels, values = zip(*bars, strict=True)
        drawn = axes.barh(range(len(values)), values, color=colour)
        axes.bar_label(drawn, [f"{value:.0%}" for value in values], padding=3, fontsize=9)
        short = [label if len(label) < 25 else label[:23] + "…" for label in labels]
        axes.set_yticks(range(len(values)), short, parse_math=False)
        axes.set(xlim=(0, 1.2), xticks=[], ylim=(max(len(values), 4) - 0.5, -0.5))
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


def line_chart(
    lines: Mapping[str, tuple[Sequence[float], Sequence[float]]], x_label: str, y_label: str
) -> Figure:
    """A line for each name, from its `(x, y)` values."""
    figure = Figure(figsize=_CHART_SIZE if len(lines) < 3 else (6, 3.6), layout="constrained")
    axes = figure.subplots()
    drawn = [axes.plot(x, y, marker="o" if len(x) < 12 else "", ms=3)[0] for x, y in lines.values()]
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    for text in axes.legend(drawn, list(lines), frameon=False, fontsize=9).get_texts():
        text.set_parse_math(False)
    return figure


def calibration_chart(bins: Sequence[tuple[float, float, int]]) -> Figure:
    """Accuracy against confidence, from `(confidence, accuracy, questions)` in percent."""
    figure = Figure(figsize=_CHART_SIZE, layout="constrained")
    axes = figure.subplots()
    confidence, accuracy, counts = np.array(bins).T
    axes.plot((0, 100), (0, 100), ":", color="grey", label="Confidence equals accuracy")
    axes.plot(confidence, accuracy, color=BLUE, linewidth=1)
    axes.scatter(confidence, accuracy, 10 + 190 * counts / counts.max(), BLUE, clip_on=False)
    axes.set(xlabel="Confidence (%)", ylabel="Accuracy (%)", xlim=(0, 100), ylim=(0, 100))
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9)
    return figure
