"""Made-up questions, on which an export must answer as its run does."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_vqa.answering import Run
from keras_vqa.features import ImageFeatures

_TOLERANCE = 0.01


class MismatchError(RuntimeError):
    """An export does not answer as its run does."""


class Probe(NamedTuple):
    """One made-up photo, and questions about it.

    Attributes:
        photo: A PNG file; None for a run on imported features.
    """

    photo: bytes | None
    seen: ImageFeatures
    questions: list[str]
    choices: list[str]


def make_probe(run: Run, imported_regions: int = 4) -> Probe:
    random, words = np.random.default_rng(0), run.vocabulary.words[2:] or ["what", "is", "this"]
    questions = [" ".join(random.choice(words, length)) + "?" for length in (2, 20, 4)]
    choices = [*(run.vocabulary.answers or words)[:2], "none of them"]
    choices = choices[-run.signature.sizes.get("choices", 3) :]
    encoder = run.preprocessor.encoder
    if encoder.is_imported:
        count = run.signature.sizes.get("regions", imported_regions)
        regions = random.random((count, run.preprocessor.feature_width), "float32")
        boxes = np.sort(random.random((count, 4), "float32"))
        return Probe(None, ImageFeatures(regions, boxes, regions.mean(axis=0)), questions, choices)
    photo, size = io.BytesIO(), (encoder.resolution, encoder.resolution)
    colours = Image.fromarray(random.integers(0, 256, (4, 4, 3), "uint8"))
    colours.resize(size, Image.Resampling.NEAREST).save(photo, "PNG")
    return Probe(photo.getvalue(), run.encode(photo), questions, choices)


def compare(
    run: Run,
    probe: Probe,
    question: str,
    choices: Sequence[str],
    found: Sequence[tuple[str, float]],
    source: str,
) -> None:
    """Refuse `found` unless it has the run's confidences, and starts with as good an answer."""
    everything = len(run.vocabulary.answers) + 1
    scores = dict(run.ask(probe.seen, question, choices, top=everything).answers)
    wanted = [(answer, scores.get(answer, 0.0)) for answer, _ in found]
    gaps = [abs(ours - theirs) for (_, ours), (_, theirs) in zip(found, wanted, strict=True)]
    if not all(gap <= _TOLERANCE for gap in (*gaps, max(scores.values()) - found[0][1])):
        raise MismatchError(f"{source} gives {found} where the run gives {wanted}.")
