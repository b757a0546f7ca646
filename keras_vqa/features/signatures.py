"""Telling one detector's features from another's, when neither has a name.

Over many images a detector shows a pattern: which of its features are high, and which rise and
fall together. Much of it lasts on other photos, and another detector's features share none of it.
"""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.console import note
from keras_vqa.errors import InputError

SAMPLED_IMAGES = 256

_SAMPLED_REGIONS = 16
_PAIRED_FEATURES = 96
# Agreement is in standard errors. Shuffling the features of real stores gave at most 3.1.
_RELATED = 4.0
_CLEAR_PATTERN = 6.0
_FAR = 0.25  # The means' squared distance, in units of the features' variance.
_OTHER_SCALE = 3.0
_IMAGES_FOR_REFUSAL = 8


class _Pattern(NamedTuple):
    means: np.ndarray
    correlations: np.ndarray

    @classmethod
    def of(cls, images: Sequence[np.ndarray]) -> "_Pattern":
        regions = np.vstack(images)
        means = regions.mean(axis=0)
        scores = (regions - means)[:, :_PAIRED_FEATURES]
        scores /= scores.std(axis=0) + 1e-9
        pairs = scores.T @ scores / len(scores)
        np.fill_diagonal(pairs, 0)
        pairs = pairs - pairs.mean(axis=0) - pairs.mean(axis=1, keepdims=True)
        return cls(means, pairs[np.triu_indices_from(pairs, 1)])

    def agreement(self, other: "_Pattern") -> float:
        # Ranks, since a few very high means could meet by chance. Ties share one.
        ranks = (np.searchsorted(np.sort(each.means), each.means) for each in (self, other))
        return max(_agreement(*ranks), _agreement(self.correlations, other.correlations))


class _Signature(NamedTuple):
    images: int
    variance: float
    is_clear: bool  # Whether two halves of the images show one pattern.
    pattern: _Pattern

    @classmethod
    def parse(cls, text: str) -> "_Signature":
        images, variance, is_clear, *arrays = json.loads(text)
        pattern = (np.frombuffer(base64.b64decode(each), "<f2").astype(float) for each in arrays)
        return cls(images, variance, is_clear, _Pattern(*pattern))

    @property
    def scale(self) -> float:
        return float(np.sqrt(np.mean(self.pattern.means**2) + self.variance)) + 1e-12


def signature_of(images: Iterable[np.ndarray]) -> str:
    """The pattern of some images' regions, as text to keep with a model."""
    sample = [each[:: max(1, len(each) // _SAMPLED_REGIONS)].astype("float32") for each in images]
    halves = sample[::2], sample[1::2]
    is_clear = len(sample) > 1 and _Pattern.agreement(*map(_Pattern.of, halves)) > _CLEAR_PATTERN
    arrays = (base64.b64encode(each.astype("<f2").data).decode() for each in _Pattern.of(sample))
    return json.dumps([len(sample), float(np.vstack(sample).var(axis=0).mean()), is_clear, *arrays])


def check_same_detector(
    known: str, other: str, *, origin: str, place: str, encoder: EncoderId
) -> None:
    """Refuse features that are unrelated to the known ones, and note those that may be.

    Args:
        known: A signature. `origin` ends the words "the features that".
        other: The signature of the features in `place`.
    """
    if not (known and other):
        return
    first, second = _Signature.parse(known), _Signature.parse(other)
    # At worst an image's regions are all alike, and a sample's means are this uncertain.
    noise = 1 / first.images + 1 / second.images
    distance = np.mean((first.pattern.means - second.pattern.means) ** 2)
    is_far = distance > (_FAR + 2 * noise) * (first.variance + second.variance) / 2
    is_related = first.pattern.agreement(second.pattern) > _RELATED
    is_small = min(first.images, second.images) < _IMAGES_FOR_REFUSAL
    should_be_related = is_far or (first.is_clear and (second.is_clear or is_small))
    is_to_scale = 1 / _OTHER_SCALE < first.scale / second.scale < _OTHER_SCALE
    is_other = (should_be_related and not is_related) or not is_to_scale
    problem = f"The features in {place} are unlike those that {origin}"
    if is_other and not is_small:
        raise InputError(
            f"{problem}, and seem to come from another detector. Import that one's features. If "
            f"it is the same detector after all, import them with `name={encoder.name!r}`."
        )
    if is_other or is_far:
        note(f"{problem}: the photos are of another kind, or the detector is another.")


def _agreement(first: np.ndarray, second: np.ndarray) -> float:
    """A correlation, in standard errors of one that is due to chance."""
    if len(first) < 2 or not (np.ptp(first) and np.ptp(second)):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1] * np.sqrt(len(first)))
