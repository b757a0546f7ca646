"""Telling one detector's features from another's, when neither has a name.

Over many images, each feature has a mean of its own. A detector keeps that pattern on other
photos, and another detector's features share nothing with it.
"""

import base64
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.console import note
from keras_vqa.errors import InputError

SAMPLED_IMAGES = 256

_ALIKE_DISTANCE = 0.25  # Squared, in units of a feature's spread over regions.
_RELATED_CORRELATION = 0.3
_RELATED_SCALE = 3.0
_IMAGES_FOR_REFUSAL = 4


class _Statistics(NamedTuple):
    images: int
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def parse(cls, signature: str) -> "_Statistics":
        images, _, numbers = signature.partition(":")
        values = np.frombuffer(base64.b64decode(numbers), "<f2").astype("float64")
        return cls(int(images), *np.split(values, 2))

    @property
    def scale(self) -> float:
        return max(float(np.sqrt(np.mean(self.mean**2 + self.spread**2))), 1e-12)


def signature_of(images: Iterable[np.ndarray]) -> str:
    """Each feature's mean and spread over some images' regions, as text to keep with a model."""
    moments = []
    for regions in images:
        sample = regions[:: 1 + len(regions) // 64].astype("float32")
        moments.append([sample.mean(axis=0), np.square(sample).mean(axis=0)])
    mean, square = np.mean(moments, axis=0, dtype="float64")
    values = np.concatenate([mean, np.sqrt((square - mean**2).clip(0))]).astype("<f2")
    return f"{len(moments)}:{base64.b64encode(values.tobytes()).decode()}"


def check_same_detector(
    known: str, other: str, origin: str, place: str, encoder: EncoderId
) -> None:
    """Refuse features that are unrelated to the known ones, and note those that are far off.

    Args:
        known: A signature. `origin` ends the words "the features that".
        other: The signature of the features in `place`.
    """
    if not (known and other):
        return
    first, second = _Statistics.parse(known), _Statistics.parse(other)
    # At worst an image's regions are all alike, and a sample's mean is this uncertain.
    noise = 1 / first.images + 1 / second.images
    variance = np.mean(first.spread**2 + second.spread**2) / 2
    is_near = np.mean((first.mean - second.mean) ** 2) <= (_ALIKE_DISTANCE + noise) * variance
    is_to_scale = 1 / _RELATED_SCALE < first.scale / second.scale < _RELATED_SCALE
    pattern = _correlation(first, second, noise * variance)
    is_related = is_to_scale and (is_near if pattern is None else pattern > _RELATED_CORRELATION)
    if is_near and is_related:
        return
    problem = f"The features in {place} are unlike those that {origin}"
    if is_related or min(first.images, second.images) < _IMAGES_FOR_REFUSAL:
        note(f"{problem}. Either the photos are of another kind, or the detector is another.")
        return
    raise InputError(
        f"{problem}, so they come from another detector. Import that one's features. If it is "
        f"the same detector after all, import them with `name={encoder.name!r}`."
    )


def _correlation(first: _Statistics, second: _Statistics, noise: float) -> float | None:
    """Of the features' means; None if chance could account for their pattern, or for this."""
    deviations = first.mean.std(), second.mean.std()
    if len(first.mean) < 64 or min(deviations) == 0 or max(deviations) ** 2 < 2 * noise:
        return None
    return float(np.corrcoef(first.mean, second.mean)[0, 1])
