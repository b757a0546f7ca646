"""Accuracy against the number of labels, from the figures that pretrained.py kept.

python benchmarks/label_curve.py PLOT.png UNTRAINED_OUT --line NAME OUT... [--line NAME OUT...]
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter


def over_seeds(out, figure):
    files = Path(out).parent.glob(f"{Path(out).name}-[0-9].json")
    return np.array([json.loads(file.read_text())[figure] for file in files])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot")
    parser.add_argument("untrained")
    parser.add_argument("--line", nargs="+", action="append", required=True)
    given = parser.parse_args()
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, *outs in given.line:
        labels = [over_seeds(out, "labels") for out in outs]
        scores = [over_seeds(out, "accuracy") for out in outs]
        means = [each.mean() for each in labels], [each.mean() for each in scores]
        (line,) = axes.plot(*means, marker="o" * (len(outs) == 1), label=name)
        axes.plot(np.concatenate(labels), np.concatenate(scores), ".", color=line.get_color())
    untrained = over_seeds(given.untrained, "accuracy").mean()
    axes.axhline(untrained, color="grey", linestyle="--", label="BLIP-VQA, untrained")
    axes.set(xscale="log", xlabel="Labelled questions", ylabel="Test accuracy (%)", ylim=(0, None))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(given.plot, dpi=110)
