"""Turn DAQUAR into four-way questions, as train.csv and test.csv.

python benchmarks/daquar_choices.py DAQUAR_FOLDER OUT_FOLDER

The wrong choices are drawn, in proportion to their frequency, from the training answers to
questions that open with the same words, so that an answer alone gives little away.
"""

import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

import keras_vqa
from keras_vqa.scoring import SCORERS
from keras_vqa.scoring.results import write_csv
from keras_vqa.text import tokenize

SEED, OPENING_WORDS, ENOUGH_ANSWERS = 0, 3, 8
key = SCORERS["daquar"].key


def openings(question):
    """From the longest to the empty one."""
    words = tuple(tokenize(question.text))
    return [words[:count] for count in range(OPENING_WORDS, -1, -1)]


def derive(questions, train):
    pools, draws = defaultdict(Counter), random.Random(SEED)
    for question in train:
        for opening in openings(question):
            pools[opening][key(question.answers[0])] += 1
    for question in questions:
        pool = next(pools[o] for o in openings(question) if len(pools[o]) >= ENOUGH_ANSWERS)
        choices = {key(question.answers[0])}
        while len(choices) < 4:
            choices.update(draws.choices(list(pool), list(pool.values())))
        yield question.image, question.text, key(question.answers[0]), "|".join(sorted(choices))


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    sets = {
        name: keras_vqa.read_questions(source / f"qa.894.raw.{name}.txt")
        for name in ("train", "test")
    }
    for name, questions in sets.items():
        write_csv(
            out / f"{name}.csv",
            ["image", "question", "answer", "choices"],
            derive(questions, sets["train"]),
        )
