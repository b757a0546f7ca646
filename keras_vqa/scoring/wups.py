"""DAQUAR's WUPS (Malinowski and Fritz, 2014), on WordNet 3.0."""

import contextlib
import io
import math
from functools import cache
from typing import Any

from keras_vqa.console import note


def items(answer: str) -> list[str]:
    return [item.strip() for item in answer.split(",")]


@cache
def load_wordnet() -> Any:
    """WordNet, fetched on first use; None, with a note, where it cannot be had."""
    import nltk
    from nltk.corpus import wordnet

    for fetch in (False, True):
        if fetch:
            with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(OSError, ValueError):
                nltk.download("wordnet", quiet=True)
        with contextlib.suppress(LookupError):
            wordnet.ensure_loaded()
            return wordnet
    note(
        "WUPS is left out: WordNet could not be downloaded. Run `python -m nltk.downloader "
        "wordnet` where there is a connection, or point NLTK_DATA at a copy."
    )
    return None


@cache
def _wu_palmer(first: str, second: str) -> float:
    """The best similarity over the two words' noun senses."""
    if first == second:
        return 1.0
    ours, theirs = (load_wordnet().synsets(word, pos="n") for word in (first, second))
    return max((a.wup_similarity(b) or 0.0 for a in ours for b in theirs), default=0.0)


def wups(prediction: str, truth: str, threshold: float) -> float:
    similarities = [
        [s if (s := _wu_palmer(p, t)) >= threshold else 0.1 * s for t in items(truth)]
        for p in items(prediction)
    ]
    by_truth = zip(*similarities, strict=True)
    return min(math.prod(map(max, similarities)), math.prod(map(max, by_truth)))
