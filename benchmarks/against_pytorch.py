"""Questions a second, ours beside PyTorch's, on data in the shape of VQA v2.

python benchmarks/against_pytorch.py [CASE...] [--questions FILE] [--scale N] [--device cuda]

Give a VQA question file: without real wording, no two questions open alike.
Ours is whole epochs of `keras-vqa train` from a feature store, and `Run.predict`. The first
epoch, which compiles, is reported apart. PyTorch's batches are already on the device.
The first line compares a bare matrix product: if the two differ, so do all the ratios.
"""

import argparse
import csv
import gc
import json
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from workload import WIDTH, command, timed, write_features, write_questions

import keras_vqa
from keras_vqa.cli.printing import print_table

# Preset, changes, regions and questions in an epoch.
CASES = {
    "bottom-up-relu": ("bottom-up-relu", {}, 36, 8192),
    "threes": ("bottom-up-relu", {"questions_per_image": 3}, 36, 2560),
    "ungrouped": ("bottom-up-relu", {"questions_per_image": 1}, 36, 2048),
    "bottom-up-enhanced": ("bottom-up-enhanced", {}, 36, 512),
    "mcb": ("mcb", {}, 49, 192),
    "mutan": ("mutan", {}, 49, 768),
}


def time_pytorch(case, device, words):
    import torch
    from torch_models import MODELS, training_step

    torch.set_flush_denormal(True)  # As TensorFlow does; denormals would slow it many times.
    name, _, regions, _ = CASES[case]
    settings, words = keras_vqa.preset(name), int(words)
    size, answers, limit = settings.batch_size, settings.num_answers, settings.words.limit
    model = MODELS[name](settings, words, answers, WIDTH).to(device)
    batch = (
        torch.randint(1, words, (size, limit)),
        torch.rand(size, regions, WIDTH),
        torch.eye(answers)[:size],
    )
    tokens, features, targets = (tensor.to(device) for tensor in batch)

    def rate(step):
        """By the median of several rounds, after one to warm up."""
        steps, seconds = 50 if device == "cuda" else settings.optimizer.accumulate, []
        while len(seconds) < 3 or sum(seconds[1:]) < 15:
            began = time.perf_counter()
            for _ in range(steps):
                step()
            torch.cuda.synchronize() if device == "cuda" else None
            seconds.append(time.perf_counter() - began)
        return steps * size / median(seconds[1:])

    step = training_step(model, settings)
    print(rate(lambda: step(tokens, features, targets)))
    if case == "bottom-up-relu":
        with (
            torch.inference_mode(),
            torch.autocast(device, torch.bfloat16, enabled=device == "cuda"),
        ):
            print(rate(lambda: model.eval()(tokens, features).argmax(1)))


def time_product(library):
    """GFLOP/s on a CPU of the product that projects a batch's regions."""
    left, right = np.ones((96 * 36, WIDTH), "float32"), np.ones((WIDTH, 1024), "float32")
    if library == "torch":
        import torch

        product = partial(torch.matmul, torch.tensor(left), torch.tensor(right))
    else:
        import tensorflow as tf

        compiled = tf.function(tf.matmul, jit_compile=True)
        product = partial(compiled, tf.constant(left), tf.constant(right))
    print(2e-9 * left.size * right.shape[1] / median(timeit.repeat(product, number=1, repeat=50)))


def time_prediction(folder, questions, store):
    run, questions = keras_vqa.load(folder), keras_vqa.read_questions(questions)
    predict = partial(run.predict, questions, features=store, top=1)
    predict()  # The first pass compiles.
    print(len(questions) / median(timeit.repeat(predict, gc.enable, number=1, repeat=5)))


def time_export(folder, questions, store):
    """The same from the same store, by the export's own script."""
    sys.path.insert(0, folder)
    import ask

    model, store, texts = ask.load(), keras_vqa.FeatureStore(store), defaultdict(list)
    for question in keras_vqa.read_questions(questions):
        texts[question.image].append(question.text)

    def predict():
        photos = (({"regions": store.regions(image)}, some) for image, some in texts.items())
        return sum(map(len, model.predict(photos, top=1)))

    print(predict() / median(timeit.repeat(predict, gc.enable, number=1, repeat=5)))


def time_waiting(folder, questions, notes, store):
    """Seconds to assemble an epoch's batches: the most that training could wait for them."""
    run, questions = keras_vqa.load(folder), keras_vqa.read_questions(questions, notes)
    batches = keras_vqa.Batches(
        questions, keras_vqa.FeatureStore(store), run.vocabulary, run.settings, True
    )
    began = time.perf_counter()
    for step in range(len(batches)):
        batches.batch(step)
    print(time.perf_counter() - began)


def apart(function, *arguments):
    """Call one of the functions above in a process of its own, and read what it prints."""
    return [
        float(line) for line in timed(__file__, "--call", function.__name__, *arguments)[2].split()
    ]


def compare(case, scale, device, scratch, source):
    name, changes, regions, total = CASES[case]
    total, store, run = int(total * scale), scratch / "features.h5", scratch / case
    answers = keras_vqa.preset(name).num_answers
    questions, notes, images = write_questions(scratch, total, answers, source)
    write_features(store, images, regions)
    options = [f"--set={key}={value}" for key, value in (changes | {"validation_share": 0}).items()]
    data = (questions, "--annotations", notes, "--features", store)
    _, memory, _ = command("train", *data, "--out", run, "--preset", name, "--epochs", 3, *options)
    first, *later = (float(row["seconds"]) for row in csv.DictReader((run / "history.csv").open()))
    ours = [total / median(later)]
    (assembly,) = apart(time_waiting, run, questions, notes, store)
    if case == "bottom-up-relu":
        ours += apart(time_prediction, run, questions, store)
        if device == "cpu":
            validation = ("--val", questions, "--val-annotations", notes, "--features", store)
            command(
                "export", run, "--out", scratch / "int8", "--format=onnx", "--int8", *validation
            )
            ours += apart(time_export, scratch / "int8", questions, store)
    details = {
        "epoch s": median(later),
        "compile s": first - median(later),
        "data %": 100 * assembly / median(later),
        "GB": memory,
    }
    words = len(json.loads((run / "words.json").read_bytes()))
    theirs = apart(time_pytorch, case, device, words)
    tasks = ("train", "predict", "predict, ONNX int8")
    for task, a, b in zip(tasks, ours, [*theirs, theirs[-1]], strict=False):
        yield {"case": f"{case}, {task}", "ours": round(a), "PyTorch": round(b), "ratio": a / b} | (
            details if task == "train" else {}
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        sys.exit(globals()[sys.argv[2]](*sys.argv[3:]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--questions", help="a VQA question file to draw wording from")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the epoch's size")
    parser.add_argument("--device", default="cpu", help="PyTorch's device")
    given = parser.parse_args()
    if given.device == "cpu":
        (ours,), (theirs,) = apart(time_product, "tensorflow"), apart(time_product, "torch")
        print(f"Matrix product: ours {ours:.0f} GFLOP/s, PyTorch {theirs:.0f}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        for case in given.cases or CASES:
            rows = compare(case, given.scale, given.device, Path(scratch), given.questions)
            print_table(list(rows))
            sys.stdout.flush()
