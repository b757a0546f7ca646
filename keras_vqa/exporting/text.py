"""`text.tokens` and the vocabulary, as a TensorFlow graph."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import regex
import tensorflow as tf

from keras_vqa.exporting.unicode import lower_and_compose
from keras_vqa.text.tokens import REWRITES
from keras_vqa.text.vocabulary import UNKNOWN_ID

Tensor = Any

_NO_TEXT = b"\xff"  # Not UTF-8.


def lookup_table(names: Sequence[str], missing: int = UNKNOWN_ID) -> Any:
    """Names to their places."""
    return number_table({name: place for place, name in enumerate(names)}, missing)


def number_table(numbers: Mapping[Any, int], missing: int) -> Any:
    return _table(numbers, tf.constant(missing, tf.int32))


def text_table(texts: Mapping[str, str]) -> Any:
    """For `replaced`."""
    return _table(texts, tf.constant(_NO_TEXT))


def replaced(texts: Tensor, table: Any) -> Tensor:
    """Each text's entry in a `text_table`, or else itself."""
    found = table.lookup(texts)
    return tf.where(found == _NO_TEXT, texts, found)


def _table(entries: Mapping[Any, Any], missing: Tensor) -> Any:
    entries = entries or {_NO_TEXT: missing.numpy()}  # TensorFlow has no empty table.
    initializer = tf.lookup.KeyValueTensorInitializer(
        list(entries), list(entries.values()), tf.string, missing.dtype
    )
    return tf.lookup.StaticHashTable(initializer, missing)


def tokenize(texts: Tensor, symbols: bool = False) -> Any:
    """`(n,)` strings to a ragged tensor of the words that `keras_vqa.text.tokenize` gives."""
    texts = lower_and_compose(tf.convert_to_tensor(texts, tf.string))
    for pattern, replacement in REWRITES[symbols]:
        spelled_out = regex.sub(r"\\p\{\w+\}", lambda name: character_ranges(name[0]), pattern)
        texts = tf.strings.regex_replace(texts, spelled_out, replacement)
    return tf.strings.split(texts)


@cache
def character_ranges(unicode_class: str) -> str:
    """The characters of a class such as `\\p{L}`. RE2's own are of another version of Unicode."""
    every_character = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes()
    runs = regex.finditer(f"{unicode_class}+", every_character.decode("utf-32-le", "surrogatepass"))
    return "".join(rf"\x{{{run.start():x}}}-\x{{{run.end() - 1:x}}}" for run in runs)


def is_blank(texts: Tensor) -> Tensor:
    """Whether `str.strip` would leave nothing."""
    return tf.strings.regex_full_match(texts, r"[\t-\r\x1c-\x1f\x85\p{Z}]*")


def token_ids(texts: Tensor, table: Any, limit: int, symbols: bool = False) -> Tensor:
    """`(n, time)` ids, padded with 0. Only a blank text has no id at all."""
    words = tokenize(texts, symbols)[:, :limit]
    ids = tf.pad(words.with_values(table.lookup(words.values)).to_tensor(), [[0, 0], [0, 1]])
    first = tf.where(is_blank(texts), 0, tf.maximum(ids[:, 0], UNKNOWN_ID))
    return tf.concat([first[:, None], ids[:, 1:-1]], axis=1)
