"""BLIP-VQA on a file of questions, ours beside Transformers', with the same weights and pixels.

python benchmarks/against_transformers.py QUESTIONS PHOTO_FOLDER --python PYTHON [--photos 100]
    [--run RUN]

Ours starts from an empty cache, and its time includes loading and compiling. Transformers is
timed once loaded, on every fifth photo or on 40 questions. Each has a process of its own.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

from portable import by_photo
from pretrained import on_some_photos
from workload import timed

import keras_vqa
from keras_vqa.cli.printing import print_table
from keras_vqa.photos import PhotoFolders

MODEL = "Salesforce/blip-vqa-base"


def ours(given, questions, asked):
    keras_vqa.tune_process()
    run = keras_vqa.load(f"hf://{MODEL}")
    began = time.perf_counter()
    rankings = run.predict(questions, images=given.folder, top=1, verbose=0)
    seconds = time.perf_counter() - began
    keys = [f"{path} {text}" for path, some in asked for text in some]
    return (
        seconds,
        len(keys),
        {key: best.answer for key, (best,) in zip(keys, rankings, strict=True)},
    )


def documented(given, questions, asked):
    from PIL import Image

    processor, model = pretrained()
    pairs = [(path, text) for path, some in asked for text in some]
    began, answers = time.perf_counter(), {}
    for path, text in (pairs := pairs[:: max(1, len(pairs) // 40)]):
        out = model.generate(**processor(Image.open(path), text, return_tensors="pt"))
        answers[f"{path} {text}"] = processor.decode(out[0], skip_special_tokens=True)
    return time.perf_counter() - began, len(pairs), answers


def encoding_once(given, questions, asked):
    """A photo's questions in one batch, on one pass of the image tower."""
    import torch
    from PIL import Image

    processor, model = pretrained()
    began, answers, config = time.perf_counter(), {}, model.config.text_config
    for path, texts in asked[::5]:
        inputs = processor(Image.open(path), texts, return_tensors="pt", padding=True)
        patches = model.vision_model(inputs.pixel_values)[0].expand(len(texts), -1, -1)
        states = model.text_encoder(
            inputs.input_ids, inputs.attention_mask, encoder_hidden_states=patches
        )[0]
        out = model.text_decoder.generate(
            torch.full((len(texts), 1), config.bos_token_id),
            eos_token_id=config.sep_token_id,
            pad_token_id=config.pad_token_id,
            encoder_hidden_states=states,
            encoder_attention_mask=inputs.attention_mask,
        )
        found = processor.batch_decode(out, skip_special_tokens=True)
        answers |= {f"{path} {text}": answer for text, answer in zip(texts, found, strict=True)}
    return time.perf_counter() - began, sum(len(texts) for _, texts in asked[::5]), answers


def pretrained():
    import torch
    from transformers import BlipForQuestionAnswering, BlipProcessor

    torch.set_grad_enabled(False)
    return BlipProcessor.from_pretrained(MODEL), BlipForQuestionAnswering.from_pretrained(MODEL)


def further_question(given, questions, asked):
    keras_vqa.tune_process()
    run, seconds = keras_vqa.load(given.run), []
    for path, (first, *others) in asked[:6]:
        run.ask(path, first)
        for text in others:
            began = time.perf_counter()
            run.ask(path, text)
            seconds.append(time.perf_counter() - began)
    return median(seconds)


def apart(function, python=sys.executable):
    printed = timed(*sys.argv, "--call", function.__name__, python=python)[2]
    return json.loads(printed.splitlines()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=100, help="how many to ask about")
    parser.add_argument("--run", default=f"hf://{MODEL}", help="to time a further question with")
    parser.add_argument("--python", required=True, help="one with Transformers and this package")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.call:
        some = on_some_photos(keras_vqa.read_questions(given.questions), given.photos)
        ordered, asked = by_photo(some, PhotoFolders(given.folder))
        print(json.dumps(globals()[given.call](given, some.holding(ordered), asked)))
        sys.exit()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
        os.environ["XDG_CACHE_HOME"] = cache
        results = {"ours": apart(ours)}
        results |= {way.__name__: apart(way, given.python) for way in (documented, encoding_once)}
    our_seconds, our_count, our_answers = results["ours"]
    print_table(
        [
            {
                "way": name,
                "questions": count,
                "ms a question": round(1e3 * seconds / count),
                "ours is faster by": seconds / count * our_count / our_seconds,
                "same answer %": 100 * fmean(our_answers[key] == x for key, x in answers.items()),
            }
            for name, (seconds, count, answers) in results.items()
        ]
    )
    print(f"A further question on a photo already seen: {1e3 * apart(further_question):.0f} ms")
