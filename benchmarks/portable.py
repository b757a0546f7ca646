"""ONNX and LiteRT exports of a run: agreement, accuracy, size and speed.

python benchmarks/portable.py RUN QUESTIONS PHOTO_FOLDER EXPORT... [--measure WHAT...]

`agreement` asks the run and each export 200 questions; a SavedModel can take part in that.
`accuracy` scores all the questions. `speed` installs each export's requirements in a new
environment, and times it there. `transformers` times BLIP-VQA as its manual uses it.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import keras_vqa
from keras_vqa.cli.printing import print_table
from keras_vqa.photos import PhotoFolders
from keras_vqa.scoring import accuracies

TIMED_PHOTOS = 15

ANSWERING = """
import json, sys
sys.path.insert(0, sys.argv[1])
import ask
rankings = ask.load().predict(json.load(sys.stdin))
print(json.dumps([dict(ranking) for some in rankings for ranking in some]))
"""
SERVING = """
import json, sys
import tensorflow as tf
serve, found = tf.saved_model.load(sys.argv[1]).signatures["serving_default"], []
for path, questions in json.load(sys.stdin):
    image = tf.fill([len(questions)], tf.io.read_file(path))
    out = serve(image=image, question=tf.constant(questions))
    for answers, scores in zip(out["answers"].numpy(), out["scores"].numpy().tolist()):
        found.append({answer.decode(): score for answer, score in zip(answers, scores)})
print(json.dumps(found))
"""
TIMING = """
import json, sys, time
sys.path.insert(0, sys.argv[1])
import ask
model, times = ask.load(), []
for path, (question, *_) in json.load(sys.stdin):
    began = time.perf_counter()
    photo = model.encode(path)
    encoded = time.perf_counter()
    model.ask(photo, question)
    times.append([time.perf_counter() - began, time.perf_counter() - encoded])
print(json.dumps(times))
"""
TRANSFORMERS = """
import json, sys, time, torch
from PIL import Image
from transformers import BlipForQuestionAnswering, BlipProcessor
processor, times = BlipProcessor.from_pretrained(sys.argv[1]), []
model = BlipForQuestionAnswering.from_pretrained(sys.argv[1]).eval()
for path, (question, *_) in json.load(sys.stdin):
    began = time.perf_counter()
    with torch.inference_mode():
        out = model.generate(**processor(Image.open(path), question, return_tensors="pt"))
    processor.decode(out[0], skip_special_tokens=True)
    times.append(time.perf_counter() - began)
print(json.dumps(times))
"""


def by_photo(questions, photos):
    """The questions in order of their photos, and each photo's path with their texts."""
    groups = defaultdict(list)
    for question in questions:
        groups[str(photos.path(photos.index.position(question.image)))].append(question)
    texts = [(path, [question.text for question in some]) for path, some in groups.items()]
    return [question for some in groups.values() for question in some], texts


def apart(script, model, asked, python=sys.executable):
    """What a script prints in a process of its own."""
    command = [python, "-I", "-c", script, model]
    done = subprocess.run(command, input=json.dumps(asked), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout)


def agreement(run, questions, photos, exports):
    _, asked = by_photo(random.Random(0).sample(questions.questions, 200), photos)
    expected = [dict(run.ask(path, q, top=10**6).answers) for path, some in asked for q in some]
    for export in exports:
        found = apart(ANSWERING if (export / "ask.py").exists() else SERVING, export, asked)
        both = list(zip(found, expected, strict=True))
        gap = max(abs(ours[a] - theirs.get(a, 0)) for ours, theirs in both for a in ours)
        same = sum(next(iter(ours)) == next(iter(theirs)) for ours, theirs in both)
        yield {"export": export.name, "same top answer": same, "largest gap": f"{gap:.5f}"}


def accuracy(run, questions, folder, exports):
    ordered, asked = by_photo(questions, PhotoFolders(folder))
    ordered = questions.holding(ordered)
    expected = [best.answer for (best,) in run.predict(ordered, images=folder, top=1)]
    yield {"export": "the run", "accuracy": 100 * fmean(accuracies(expected, ordered))}
    for export in exports:
        found = [next(iter(each)) for each in apart(ANSWERING, export, asked)]
        yield {
            "export": export.name,
            "accuracy": 100 * fmean(accuracies(found, ordered)),
            "same answer %": 100 * fmean(a == b for a, b in zip(found, expected, strict=True)),
        }


def megabytes(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and not file.is_symlink())
    return round(sum(file.stat().st_size for file in files) / 1e6, 1)


def speed(asked, exports):
    for export in exports:
        with tempfile.TemporaryDirectory() as scratch:
            python = Path(scratch, "bin", "python")
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", scratch], check=True)
            install = ["install", "-q", "--compile-bytecode", "-r", export / "requirements.txt"]
            subprocess.run(["uv", "pip", *install, "--python", python], check=True)
            path, (question, *_) = asked[0]
            starts = []
            for _ in range(5):
                began = time.perf_counter()
                command = [python, "-E", export / "ask.py", path, question]
                subprocess.run(command, check=True, capture_output=True)
                starts.append(time.perf_counter() - began)
            whole, further = zip(*apart(TIMING, export, asked, python)[1:], strict=True)
            yield {
                "export": export.name,
                "new photo and question ms": round(1e3 * median(whole)),
                "further question ms": round(1e3 * median(further), 1),
                "cold start s": median(starts),
                "folder MB": megabytes(export),
                "environment MB": megabytes(Path(scratch, "lib")),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "questions", "photos"):
        parser.add_argument(name)
    parser.add_argument("exports", nargs="*", type=Path)
    everything = ("agreement", "accuracy", "speed", "transformers")
    parser.add_argument("--measure", nargs="+", choices=everything, default=everything[:3])
    parser.add_argument("--python", default=sys.executable, help="one with Transformers")
    given = parser.parse_args()
    questions, photos = keras_vqa.read_questions(given.questions), PhotoFolders(given.photos)
    some = by_photo(questions, photos)[1][: TIMED_PHOTOS + 1]  # The first warms up.
    if "speed" in given.measure:
        print_table(list(speed(some, given.exports)))
    if "transformers" in given.measure:
        times = apart(TRANSFORMERS, "Salesforce/blip-vqa-base", some, given.python)[1:]
        print(f"BLIP-VQA in Transformers, a new photo and question: {1e3 * median(times):.0f} ms")
    if "agreement" in given.measure:
        print_table(list(agreement(keras_vqa.load(given.run), questions, photos, given.exports)))
    if "accuracy" in given.measure:
        run = keras_vqa.load(given.run)
        print_table(list(accuracy(run, questions, given.photos, given.exports)))
