"""How far an accuracy could move on other photos of the same kind."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from keras_vqa.questions.records import Question

_RESAMPLES = 4000
_MAX_GROUPS = 1000  # More photos than this are pooled at random, which keeps the spread.


@cache
def _weights() -> np.ndarray:
    return np.random.default_rng(0).standard_exponential((_MAX_GROUPS + 1, _RESAMPLES), np.float32)


def interval(values: Sequence[float], questions: Iterable[Question]) -> list[float]:
    """The 95 % interval of the mean score, as `[low, high]` in percent.

    Questions on one photo tend to be right or wrong together, so photos are resampled, by a seeded
    Bayesian bootstrap. The low end imagines one more photo with every answer wrong, and the high
    end one with every answer right, so that few photos or equal scores never look certain. With
    one right-or-wrong question a photo, this is the Clopper-Pearson interval.

    Args:
        values: Each question's score, from 0 to 1.

    >>> interval([1.0] * 30, [Question(n, f"{n}.jpg", "Is it red?") for n in range(30)])[1]
    100.0
    """
    images = [question.image for question in questions]
    if not images:
        return [0.0, 100.0]
    photos = sorted(set(images))
    places = np.random.default_rng(0).permutation(len(photos)) % _MAX_GROUPS
    group_of = dict(zip(photos, places.tolist(), strict=True))
    groups = np.array([group_of[image] for image in images])
    totals = np.stack([np.bincount(groups, weights=values), np.bincount(groups)])
    right, asked = totals.astype(np.float32) @ _weights()[: totals.shape[1]]
    imagined = _weights()[-1] * len(images) / len(photos)
    low = np.quantile(right / (asked + imagined), 0.025)
    high = np.quantile((right + imagined) / (asked + imagined), 0.975)
    return [round(100 * float(low), 2), round(100 * float(high), 2)]
