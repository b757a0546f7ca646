"""How often the brightest cell of the demo's map touches the shape, on the test colour questions.

keras-vqa demo && python benchmarks/demo_attention.py demo-run
"""

import sys

import easy_vqa
import numpy as np
from PIL import Image

import keras_vqa


def shape_mask(path):
    """easy-VQA draws one shape on a plain background."""
    pixels = np.asarray(Image.open(path).convert("RGB"))
    colours, counts = np.unique(pixels.reshape(-1, 3), axis=0, return_counts=True)
    return (pixels != colours[counts.argmax()]).any(axis=-1)


if __name__ == "__main__":
    run, paths = keras_vqa.load(sys.argv[1]), easy_vqa.get_test_image_paths()
    hits, chance, peaks = [], [], []
    for question, _, image in zip(*easy_vqa.get_test_questions(), strict=True):
        if question.startswith("what") and "color" in question:
            answer, mask = run.ask(paths[image], question), shape_mask(paths[image])
            cells = (answer.boxes * len(mask)).round().astype(int)
            touches = [mask[top:bottom, left:right].any() for left, top, right, bottom in cells]
            hits.append(touches[answer.region_attention.argmax()])
            chance.append(np.mean(touches))
            peaks.append(answer.region_attention.max())
    print(f"{np.mean(hits):.1%} of {len(hits):,} questions; a random cell, {np.mean(chance):.1%}")
    print(f"The brightest cell's median share of the attention: {np.median(peaks):.0%}")
