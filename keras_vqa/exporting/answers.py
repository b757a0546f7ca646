"""A pretrained model's own answer among the training answers, as a TensorFlow graph.

It follows `Vocabulary.closest_answer_id`, and `answering.ranking` for an open question.
"""

import re
from typing import Any

import tensorflow as tf

from keras_vqa.answering.ranking import Blend
from keras_vqa.exporting import text
from keras_vqa.exporting.unicode import lower_and_compose
from keras_vqa.scoring import SCORERS, vqa
from keras_vqa.scoring.scorers import DaquarScorer, VqaScorer
from keras_vqa.text import Vocabulary
from keras_vqa.text.vocabulary import UNKNOWN

Tensor = Any


class GraphAnswers(tf.Module):
    """Blends the two models' answers."""

    def __init__(self, vocabulary: Vocabulary, blend: Blend) -> None:
        super().__init__()
        self._names, self._symbols = tf.constant(vocabulary.answers, tf.string), vocabulary.symbols
        self._scorer, self._factors = SCORERS[vocabulary.scorer], tf.constant(blend, tf.float64)
        self.vqa_words = text.text_table({w: vqa.normalize_answer(w) for w in vqa.CHANGED_WORDS})
        keys = self._keys(tf.constant(list(vocabulary.answer_ids), tf.string)).numpy()
        self.by_key = text.number_table(
            dict(zip(keys, vocabulary.answer_ids.values(), strict=True)), -1
        )
        self.by_words = text.number_table(vocabulary.answers_by_words, -1)

    def __call__(
        self, confidences: Tensor, own: Tensor, log_probability: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each question's answers and their confidences. The last is -1 unless it is a new one."""
        place, count = self.closest_ids(own), len(self._names)
        factor = tf.where(place >= 0, self._factors[0], self._factors[1])
        probability = tf.exp(tf.cast(log_probability, tf.float64))
        odds = factor * probability
        share = tf.cast(tf.math.divide_no_nan(odds, odds + 1 - probability), tf.float32)[:, None]
        known = (1 - share) * confidences[:, :count] + share * tf.one_hot(place, count)
        new = tf.where(((place < 0) & (factor > 0))[:, None], share, -1.0)
        names = tf.broadcast_to(self._names, (tf.size(own), count))
        return tf.concat([names, own[:, None]], axis=1), tf.concat([known, new], axis=1)

    def closest_ids(self, answers: Tensor) -> Tensor:
        """-1 for an answer that is new."""
        words = tf.strings.reduce_join(text.tokenize(answers, self._symbols), 1, separator=" ")
        alike = self.by_words.lookup(tf.where(words == "", UNKNOWN, words))
        exact = self.by_key.lookup(self._keys(answers))
        return tf.where(exact >= 0, exact, alike)

    def _keys(self, answers: Tensor) -> Tensor:
        """Equal where the scorer's keys are, for the lower-case text that a tokeniser writes."""
        if isinstance(self._scorer, DaquarScorer):
            return tf.map_fn(_as_a_set, answers)
        if isinstance(self._scorer, VqaScorer):
            return self._vqa_keys(answers)
        return lower_and_compose(answers)

    def _vqa_keys(self, given: Tensor) -> Tensor:
        answers = given
        for mark in map(re.escape, vqa.MARKS):
            is_deleted = tf.strings.regex_full_match(given, rf".*(\d,\d|{mark} | {mark}).*")
            each_way = (tf.strings.regex_replace(answers, mark, other) for other in ("", " "))
            answers = tf.where(is_deleted, *each_way)
        words = tf.strings.split(tf.strings.regex_replace(answers, r"(\.\d)|\.", r"\1"))
        words = words.with_values(text.replaced(words.values, self.vqa_words))
        return tf.strings.reduce_join(tf.ragged.boolean_mask(words, words != ""), 1, separator=" ")


def _as_a_set(answer: Tensor) -> Tensor:
    """TensorFlow cannot sort texts, so this is the sum of the distinct items' hashes."""
    items = tf.unique(tf.strings.strip(tf.strings.split(answer, ","))).y
    return tf.strings.as_string(tf.reduce_sum(tf.strings.to_hash_bucket_fast(items, 2**56)))
