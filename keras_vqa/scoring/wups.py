"""DAQUAR's WUPS (Malinowski and Fritz, 2014), on WordNet 3.0."""

import contextlib
import io
import math
from functools import cache
from pathlib import Path
from typing import Any

_WORDNET_URL = (
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
)


def items(answer: str) -> list[str]:
    return [item.strip() for item in answer.split(",")]


@cache
def load_wordnet() -> Any:
    """WordNet, fetched on first use; None, with a note, where it cannot be had."""
    import nltk
    from nltk.corpus import wordnet

    from keras_vqa.console import note  # Not above: a portable export has a copy of this file.

    for fetch in (False, True):
        if fetch:
            with (
                contextlib.redirect_stderr(io.StringIO()),
                contextlib.suppress(OSError, ValueError),
            ):
                nltk.download("wordnet", quiet=True)
        with contextlib.suppress(LookupError):
            wordnet.ensure_loaded()
            return wordnet
    # NLTK's own downloader refuses to go through a proxy; a browser and curl do not.
    target = Path(nltk.data.path[0], "corpora", "wordnet.zip")
    note(
        "WUPS is left out: WordNet could not be downloaded. Fetch it with a browser or as "
        "follows, which works behind a proxy, or point NLTK_DATA at a copy.\n"
        f'  curl -fL --create-dirs -o "{target}" {_WORDNET_URL}'
    )
    return None


@cache
def _ancestors(sense: Any) -> dict[Any, int]:
    """A sense and all above it, with the fewest steps up to each."""
    steps = {sense: 0}
    for parent in sense.hypernyms() + sense.instance_hypernyms():
        for ancestor, further in _ancestors(parent).items():
            steps[ancestor] = min(steps.get(ancestor, further + 1), further + 1)
    return steps


@cache
def _distance(sense: Any, ancestor: Any) -> int:
    ours = _ancestors(sense)
    return min(ours[above] + steps for above, steps in _ancestors(ancestor).items())


def _sense_similarity(first: Any, second: Any) -> float:
    """NLTK's `wup_similarity` for nouns, which would walk the hierarchy anew for each pair."""
    common = _ancestors(first).keys() & _ancestors(second).keys()
    subsumer = min(common, key=lambda s: (-s.min_depth(), s != first, s.name()))
    twice_depth = 2 * (subsumer.max_depth() + 1)
    return twice_depth / (_distance(first, subsumer) + _distance(second, subsumer) + twice_depth)


@cache
def _senses(word: str) -> list[Any]:
    return load_wordnet().synsets(word, pos="n")


@cache
def wu_palmer(first: str, second: str) -> float:
    """The best similarity over the two words' noun senses."""
    if first == second:
        return 1.0
    return max(
        (_sense_similarity(a, b) for a in _senses(first) for b in _senses(second)), default=0.0
    )


def wups(prediction: str, truth: str, threshold: float) -> float:
    similarities = [
        [s if (s := wu_palmer(p, t)) >= threshold else 0.1 * s for t in items(truth)]
        for p in items(prediction)
    ]
    by_truth = zip(*similarities, strict=True)
    return min(math.prod(map(max, similarities)), math.prod(map(max, by_truth)))
