"""Made-up data in the shape of VQA v2, and a way to time a command."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from keras_vqa import read_questions
from keras_vqa.features import EncoderId, ImageFeatures, write_store

# Percent of 48,061 real VQA v2 questions with 3, 4, ... 14 or more words.
LENGTH_SHARES = np.array([3.1, 11.4, 25.7, 19.3, 19.7, 10.0, 5.1, 2.7, 1.4, 0.7, 0.4, 0.5])
WIDTH, WORDS = 2048, 13_000


def questions_per_image(total, random):
    """At least 3 and on average 5.4, with a long tail."""
    counts = (3 + random.lognormal(0.02, 1.33, total // 3).round()).clip(max=275).astype(int)
    return np.repeat(np.arange(len(counts)), counts)[:total]


def wordings(total, random, source):
    """Questions drawn from a real file, or else random words that share no openings."""
    if source:
        texts = [question.text for question in read_questions(source)]
        return random.choice(texts, total, replace=total > len(texts)).tolist()
    lengths = 3 + random.choice(len(LENGTH_SHARES), total, p=LENGTH_SHARES / LENGTH_SHARES.sum())
    return [" ".join(f"w{w}" for w in random.integers(WORDS, size=n)) + "?" for n in lengths]


def write_questions(folder, total, answers=3129, source=None):
    """VQA's two files. Returns their paths and the number of images."""
    random = np.random.default_rng(0)
    images = questions_per_image(total, random).tolist()
    votes = np.where(
        random.random((total, 10)) < 0.7,
        np.arange(total)[:, None] % answers,
        random.integers(answers, size=(total, 10)),
    )
    questions = (
        {"image_id": images[n], "question_id": n, "question": text}
        for n, text in enumerate(wordings(total, random, source))
    )
    notes = (
        {
            "image_id": image,
            "question_id": n,
            "question_type": "what",
            "answer_type": "other",
            "multiple_choice_answer": f"x{n % answers}",
            "answers": [
                {"answer": f"x{a}", "answer_confidence": "yes", "answer_id": i}
                for i, a in enumerate(votes[n].tolist(), 1)
            ],
        }
        for n, image in enumerate(images)
    )
    paths = []
    for name, records in (("questions", questions), ("annotations", notes)):
        paths.append(Path(folder, f"{name}-{total}.json"))
        paths[-1].write_text(f'{{"{name}": [' + ", ".join(map(json.dumps, records)) + "]}")
    return *paths, images[-1] + 1


def write_features(path, images, regions=36, width=WIDTH):
    pool = np.random.default_rng(0).random((images + regions, width), "float32").astype("float16")
    entries = ((n, ImageFeatures.of_grid(pool[n : n + regions], pool[n])) for n in range(images))
    return write_store(path, entries, EncoderId("benchmark"))


def private_memory(pid):
    """GB that a process holds apart from mapped files, on Linux."""
    _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    return (resident - shared) * os.sysconf("SC_PAGE_SIZE") / 1e9


def timed(*arguments, python=sys.executable):
    """Run Python. Returns seconds, peak private memory in GB, and what it printed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen([python, *map(str, arguments)], stdout=output, stderr=errors)
        while process.poll() is None:
            peak = max(peak, private_memory(process.pid))
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        output.seek(0), errors.seek(0)
        if process.returncode:
            raise RuntimeError(errors.read())
        return seconds, peak, output.read()


def command(*arguments):
    return timed("-m", "keras_vqa", *arguments)
