"""`text.spelling.Speller` as a TensorFlow graph."""

from typing import Any

import tensorflow as tf

from keras_vqa.exporting.pieces import GraphPieces
from keras_vqa.exporting.text import character_ranges, number_table
from keras_vqa.text.spelling import WORD, Speller

Tensor = Any

# Two private characters, which every tokeniser treats alike. The first is freed to cut a text at.
_CUT, _SPARE = "\ue000", "\ue001"


class GraphSpeller(tf.Module):
    """Mends `(n,)` texts."""

    def __init__(self, speller: Speller, pieces: GraphPieces) -> None:
        super().__init__()
        self._pieces, self._none = pieces, len(speller.words)
        self._words = tf.constant([*speller.words, ""])
        self.known = number_table(dict.fromkeys(speller.words, 1), 0)
        self.neighbours = number_table(speller.neighbours, self._none)

    def __call__(self, texts: Tensor) -> Tensor:
        run = "([" + character_ranges(r"[\p{L}\p{N}_]") + "]+)"
        marked = tf.strings.regex_replace(texts, _CUT, _SPARE)
        parts = tf.strings.split(tf.strings.regex_replace(marked, run, rf"{_CUT}\1{_CUT}"), _CUT)
        words = tf.strings.lower(parts.values)
        is_doubtful = tf.strings.regex_full_match(words, WORD.pattern)
        is_doubtful &= (self.known.lookup(words) == 0) & ~self._pieces.knows(words)
        nearest = self._nearest(tf.where(is_doubtful, words, ""))
        is_mended = is_doubtful & (nearest < self._none)
        mended = tf.where(is_mended, tf.gather(self._words, nearest), parts.values)
        return tf.strings.reduce_join(parts.with_values(mended), axis=1)

    def _nearest(self, words: Tensor) -> Tensor:
        """The place of the commonest word that shares a shortening with each."""
        lengths = tf.strings.length(words)[:, None]
        dropped = tf.minimum(tf.range(tf.reduce_max(lengths) + 1), lengths)  # The last drops none.
        copies, after = (
            tf.broadcast_to(words[:, None], tf.shape(dropped)),
            tf.minimum(dropped + 1, lengths),
        )
        shortened = tf.strings.substr(copies, 0 * dropped, dropped)
        shortened += tf.strings.substr(copies, after, lengths - after)
        return tf.reduce_min(self.neighbours.lookup(shortened), axis=1)
