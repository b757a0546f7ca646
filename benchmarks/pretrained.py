"""Scores of the presets that start from BLIP-VQA: the tables of docs/results.md.

python benchmarks/pretrained.py TRAIN TEST PHOTOS OUT [--preset default] [--seeds 0 1 2]
    [--photos 60] [--stress 120] [--foreign 60] [--parts] [--set KEY=VALUE]

Each run is kept in OUT with its figures, so the same command goes on where it stopped.
"""

import argparse
import json
import random
import re
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np

import keras_vqa
from keras_vqa.answering.prediction import rank_batches
from keras_vqa.answering.ranking import Blend
from keras_vqa.models.adapter import USUAL_SHARE, set_adapter_share
from keras_vqa.scoring import accuracies, calibration_bins, calibration_error, score_answers
from keras_vqa.settings import parse_assignments

# Model-written rules and questions, for DAQUAR.
REWORDINGS = {
    r"^what colou?r (is|are)": r"tell me the color that \1",
    r"^what is the colou?r of": "which color is",
    r"^how many": "can you count how many",
    r"^what is\b": "which thing is",
    r"^what are\b": "which things are",
    r"on the (left|right) side of": r"to the \1 of",
    r"\bbehind\b": "at the back of",
    r"\bbelow\b": "beneath",
    r"\blargest\b": "biggest",
    r"\bobject\b": "item",
    r"\bsofa\b": "couch",
}
RESPELLINGS = {
    r"\bcolor": "colour",
    r"\bgray\b": "grey",
    r"\bcenter\b": "centre",
    "^what is": "What's",
}
OFF_TOPIC = """What is the capital of France?|Who wrote Hamlet?|What is two plus two?
|What time is it?|How old are you?|What is the meaning of life?|Will it rain tomorrow?
|How do I bake bread?|Who won the last election?|What is the speed of light?
|How many days are in a week?|What is your name?|Why is the sky blue?|How far is the moon?
|What color is a banana?|Is it going to be a long day?|What is the largest planet?
|How many legs does a spider have?|Where is the nearest station?
|What is the best way to learn piano?""".replace("\n", "").split("|")


def rewritten(text, rules):
    for pattern, replacement in rules.items():
        text = re.sub(pattern, replacement, text)
    return text


def with_typo(text, draw):
    """One word loses, gains, changes or swaps a letter."""
    word = draw.choice(list(re.finditer("[a-z]{3,}", text)))
    at, letter = draw.randrange(word.start(), word.end() - 1), draw.choice("etaoinsr")
    changed = ("", text[at] + letter, letter)
    options = [x + text[at + 1 :] for x in changed] + [text[at + 1] + text[at] + text[at + 2 :]]
    return text[:at] + draw.choice(options)


def gibberish(words, draw):
    """Random letters, or half the time the run's own words in a random order."""
    if draw.random() < 0.5:
        return " ".join(draw.choices(words[2:300], k=draw.randint(3, 8))) + "?"
    lengths = draw.choices(range(2, 9), k=draw.randint(1, 5))
    return " ".join("".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=n)) for n in lengths)


def in_a_foreign_script(text):
    """Ethiopic letters for the Latin ones. BLIP sees each such word as its unknown piece."""
    return text.translate({ord("a") + at: 0x1200 + 8 * at for at in range(26)})


def retold(questions, change):
    return questions.holding(replace(q, text=change(q.text)) for q in questions)


def on_some_photos(questions, count, seed=0):
    chosen = set(random.Random(seed).sample(sorted(questions.images), count))
    return questions.holding(q for q in questions if q.image in chosen)


def parts(folder, test, photos):
    """The two models each train on their own loss, so one run gives each alone and their mix."""
    run, figures = keras_vqa.load(folder), {}
    run.blend = Blend(known=0, new=0)  # Without BLIP's own answers.
    batches = run.batches(test, photos, None)
    for name, share in (("family alone", 0), ("adapter alone", 1), ("mixed", USUAL_SHARE)):
        set_adapter_share(run.model, share)
        tops = rank_batches(run.scorer, batches, run.vocabulary, 1, run.blend)
        figures[name] = 100 * fmean(accuracies([top.answer for (top,) in tops], test))
    return figures


def measure(run, test, photos, stress):
    def best(questions):
        return [top for (top,) in run.predict(questions, images=photos, top=1, verbose=0)]

    def accuracy(questions):
        return 100 * fmean(accuracies([top.answer for top in best(questions)], questions))

    def sure(questions, tops):
        return np.array([not run.doubts(q, t.score) for q, t in zip(questions, tops, strict=True)])

    tops = best(test)
    answers, is_sure = [top.answer for top in tops], sure(test, tops)
    right, scores = np.array(accuracies(answers, test)), score_answers(answers, test)
    figures = {name: x for name, x in scores.items() if name.startswith(("accuracy", "wups"))}
    figures |= scores.get("by_answer_type", {})
    if "single_item" in scores:
        figures["single item"] = scores["single_item"]["accuracy"]
    bins = calibration_bins((top.score for top in tops), right)
    figures["calibration error"] = calibration_error(bins) / 100
    figures["sure"] = 100 * is_sure.mean()
    figures["right when sure"] = 100 * right[is_sure].sum() / max(1, is_sure.sum())
    if not stress:
        return figures
    some, draw = on_some_photos(test, stress), random.Random(0)
    changes = {
        "reworded": lambda text: rewritten(text, REWORDINGS),
        "respelt": lambda text: rewritten(text, RESPELLINGS),
        "typo": lambda text: with_typo(text, draw),
    }
    for name, change in changes.items():  # Only the questions that it changes count.
        pairs = [(q, new) for q, new in zip(some, retold(some, change), strict=True) if q != new]
        before, after = (accuracy(some.holding(each)) for each in zip(*pairs, strict=True))
        figures[f"kept when {name}"] = after / before
    few = some.holding(some.questions[:200])
    strange = {
        "off-topic": lambda _: draw.choice(OFF_TOPIC),
        "gibberish": lambda _: gibberish(run.vocabulary.words, draw),
    }
    for name, change in strange.items():
        asked = retold(few, change)
        figures[f"{name} not sure"] = 100 - 100 * sure(asked, best(asked)).mean()
    return figures


def main():
    parser = argparse.ArgumentParser()
    for name in ("train", "test", "images", "out"):
        parser.add_argument(name)
    parser.add_argument("--preset", default="default", help="Or hf://... for an untrained model.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--photos", type=int, help="Train on so many, which the seed draws.")
    parser.add_argument("--stress", type=int, help="Alter the questions on so many test photos.")
    parser.add_argument("--foreign", type=int, help="In another script, on so many test photos.")
    parser.add_argument("--parts", action="store_true", help="Also score each part of a run.")
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    keras_vqa.tune_process()
    train, test = map(keras_vqa.read_questions, (given.train, given.test))
    if given.foreign:
        test = on_some_photos(test, given.foreign)
        train, test = (retold(each, in_a_foreign_script) for each in (train, test))

    results = []
    for seed in given.seeds:
        folder, file = Path(f"{given.out}-{seed}"), Path(f"{given.out}-{seed}.json")
        if not file.exists():
            if given.preset.startswith("hf://"):
                run, some = keras_vqa.load(given.preset), []
            else:
                draw = 0 if given.foreign else seed  # Each new photo's questions are read afresh.
                some = on_some_photos(train, given.photos, draw) if given.photos else train
                settings = parse_assignments(given.set) | {"seed": seed}
                run = keras_vqa.train(
                    some, images=given.images, out=folder, preset=given.preset, settings=settings
                )
            figures = {"labels": len(some)} | measure(run, test, given.images, given.stress)
            if run.is_trained and "calibration_error" in (held := run.folder.read_scores()):
                figures["held-out accuracy"] = held["accuracy"]
                figures["held-out calibration error"] = held["calibration_error"] / 100
            figures |= parts(folder, test, given.images) if given.parts else {}
            file.write_text(json.dumps(figures))
        results.append(json.loads(file.read_text()))
    for name in results[0]:
        values = [each[name] for each in results]
        spread = f" ± {stdev(values):.3f}" if len(values) > 1 else ""
        print(f"{name}: {fmean(values):.3f}{spread}  {np.round(values, 3).tolist()}")


if __name__ == "__main__":
    main()
