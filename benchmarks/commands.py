"""Seconds for each command at a usual size and at ten times that, start-up included.

python benchmarks/commands.py [--questions N]

The data is made up: by default 3,000 questions on 375 images, with the `small` preset.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from workload import command, timed, wordings, write_features

from keras_vqa.cli.printing import print_table


def in_python(call, *paths):
    return timed(
        "-c", f"import keras_vqa as k, sys; run, table, store = sys.argv[1:]; {call}", *paths
    )


def steps(folder, total):
    random, images = np.random.default_rng(0), total // 8
    table, store, run, photos = (folder / name for name in ("q.csv", "f.h5", "run", "photos"))
    texts = wordings(total, random, None)
    rows = (f"{n % images},{text},x{n % 500}\n" for n, text in enumerate(texts))
    table.write_text("image,question,answer\n" + "".join(rows))
    write_features(store, images, regions=16, width=384)
    photos.mkdir()
    for number in range(total // 100):
        colours = Image.fromarray(random.integers(0, 256, (30, 40, 3), "uint8"))
        colours.resize((1600, 1200)).save(photos / f"{number}.jpg")

    data = (table, "--features", store)
    yield "extract, a photo for 100 questions", command("extract", photos, "--out", folder / "e.h5")
    yield "train, one epoch", command("train", *data, "--out", run, "--epochs", 1)
    call = "k.train(table, features=store, out=run, settings={'epochs': 1})"
    yield "train, in Python", in_python(call, folder / "python-run", table, store)
    call = f"k.tune_process(); {call}"
    yield "train, in Python, tuned", in_python(call, folder / "tuned-run", table, store)
    twice = (*data, "--epochs", 1, "--vary", "dropout.rate=0.2,0.4", "--out", folder / "study")
    yield "tune, two such runs", command("tune", *twice, "--trials", 2)
    yield "ablate, two such runs", command("ablate", *twice, "--seeds", 1)
    yield "evaluate", command("evaluate", run, *data)
    yield "predict", command("predict", run, *data, "--out", folder / "r.json")
    call = "k.load(run).predict(table, features=store)"
    yield "predict, in Python", in_python(call, run, table, store)
    together = ("--with", run, "--out", folder / "r.csv")
    yield "predict --with, to CSV", command("predict", run, *data, *together)
    yield "score", command("score", folder / "r.json", table)
    yield "ask", command("ask", run, 0, "w1 w2?", "--features", store)
    yield "report", command("report", run, *data, "--out", folder / "report.html")
    yield "export", command("export", run, "--out", folder / "served")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=3000)
    usual, found = parser.parse_args().questions, {}
    for total in (usual, 10 * usual):
        with tempfile.TemporaryDirectory() as scratch:
            for name, (seconds, peak, _) in steps(Path(scratch), total):
                print(f"{name}, {total:,}: {seconds:.1f} s", file=sys.stderr)
                found.setdefault(name, {"command": name})[f"{total:,}: s"] = seconds
                found[name][f"{total:,}: GB"] = peak
    print_table(list(found.values()))
