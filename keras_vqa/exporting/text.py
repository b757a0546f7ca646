"""`text.tokens` and the vocabulary, as a TensorFlow graph."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from keras_vqa.text.tokens import REWRITES
from keras_vqa.text.vocabulary import UNKNOWN_ID

Tensor = Any


def lookup_table(names: Sequence[str]) -> Any:
    """Names to their places. TensorFlow cannot compose accents, so both spellings are listed."""
    ids = {unicodedata.normalize("NFD", name): at for at, name in enumerate(names)}
    ids |= {name: at for at, name in enumerate(names)}
    initializer = tf.lookup.KeyValueTensorInitializer(
        list(ids), list(ids.values()), tf.string, tf.int32
    )
    return tf.lookup.StaticHashTable(initializer, UNKNOWN_ID)


def tokenize(texts: Tensor, symbols: bool = False) -> Any:
    """`(n,)` strings to a ragged tensor of words."""
    texts = tf.strings.lower(texts, encoding="utf-8")
    for pattern, replacement in REWRITES[symbols]:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return tf.strings.split(texts)


def is_blank(texts: Tensor) -> Tensor:
    return tf.strings.regex_full_match(texts, r"[\s\p{Z}]*")


def token_ids(texts: Tensor, table: Any, limit: int, symbols: bool = False) -> Tensor:
    """`(n, time)` ids, padded with 0. Only a blank text has no id at all."""
    words = tokenize(texts, symbols)[:, :limit]
    ids = tf.pad(words.with_values(table.lookup(words.values)).to_tensor(), [[0, 0], [0, 1]])
    first = tf.where(is_blank(texts), 0, tf.maximum(ids[:, 0], UNKNOWN_ID))
    return tf.concat([first[:, None], ids[:, 1:-1]], axis=1)
