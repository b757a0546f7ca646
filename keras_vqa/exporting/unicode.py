"""`unicodedata.normalize("NFC", text.lower())` as a TensorFlow graph.

TensorFlow cannot normalise, and lower-cases by its own version of Unicode and the server's
locale. So the tables are taken from this Python, and become constants of the graph.
"""

import sys
import unicodedata
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

Tensor = Any

_SIGMA, _FINAL_SIGMA = ord("Σ"), ord("ς")
_CODES = sys.maxunicode + 1
_CASED, _IGNORED = 1, 2
_HANGUL = range(0xAC00, 0xD7A4)
_HANGUL_ENDINGS = 28


class _Tables(NamedTuple):
    lowered: dict[int, list[int]]  # Lower case, decomposed: each code plus 1, padded with 0.
    combining: dict[int, int]
    composed: dict[int, int]  # By `first * _CODES + second`.
    casing: dict[int, int]


def lower_and_compose(texts: Tensor) -> Tensor:
    """`(n,)` strings in lower case and in Unicode's composed form."""
    is_ascii = tf.reduce_all(tf.strings.regex_full_match(texts, r"[\x00-\x7f]*"))
    return tf.cond(is_ascii, lambda: tf.strings.lower(texts), lambda: _any_script(texts))


def _any_script(texts: Tensor) -> Tensor:
    # A space before each text keeps its first character from joining the text before.
    characters = tf.strings.unicode_decode(" " + texts, "UTF-8")
    codes, rows = tf.cast(characters.values, tf.int64), characters.value_rowids()
    codes, rows = _decomposed(_with_final_sigmas(codes), rows)
    codes, rows = _composed(_with_marks_in_order(codes), rows)
    characters = tf.RaggedTensor.from_value_rowids(
        tf.cast(codes, tf.int32), rows, tf.size(texts, tf.int64), validate=False
    )
    return tf.strings.substr(tf.strings.unicode_encode(characters, "UTF-8"), 1, -1)


def _with_final_sigmas(codes: Tensor) -> Tensor:
    """The one letter whose lower case depends on its neighbours, past any accents."""
    casing = _look_up(_tables().casing, codes)
    places = tf.where(casing != _IGNORED)
    is_cased = tf.pad(tf.gather_nd(casing, places) == _CASED, [[1, 1]])
    kept = tf.gather_nd(codes, places)
    is_final = (kept == _SIGMA) & is_cased[:-2] & ~is_cased[2:]
    return tf.tensor_scatter_nd_update(
        codes, places, kept + _count(is_final) * (_FINAL_SIGMA - _SIGMA)
    )


def _decomposed(codes: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    parts = _look_up(_tables().lowered, codes)  # (characters, longest decomposition)
    first = tf.where(parts[:, :1] > 0, parts[:, :1], codes[:, None] + 1)
    places = tf.where((parts := tf.concat([first, parts[:, 1:]], axis=1)) > 0)
    return tf.gather_nd(parts, places) - 1, tf.gather(rows, places[:, 0])


def _with_marks_in_order(codes: Tensor) -> Tensor:
    combining = _look_up(_tables().combining, codes)
    rank = tf.cumsum(_count(combining == 0)) * 256 + combining
    return tf.gather(codes, tf.argsort(tf.cast(rank, tf.float64), stable=True))


def _composed(codes: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Join each base with the first character that it can take, until none can take more."""

    def join(codes: Tensor, rows: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        combining = _look_up(_tables().combining, codes)
        is_base = combining == 0
        before = tf.roll(combining, 1, axis=0)
        base_number = tf.maximum(tf.cumsum(_count(is_base), exclusive=True) - 1, 0)
        base = tf.gather(tf.where(is_base)[:, 0], base_number)
        joined = _look_up(_tables().composed, tf.gather(codes, base) * _CODES + codes)
        can_join = (joined > 0) & ((before == 0) | (before < combining))
        earlier = tf.cumsum(_count(can_join), exclusive=True)
        joins = can_join & (earlier == tf.gather(earlier, base)) & ~tf.gather(can_join, base)
        codes = tf.tensor_scatter_nd_update(codes, base[joins][:, None], joined[joins])
        return codes[~joins], rows[~joins], tf.reduce_any(joins)

    vector = tf.TensorShape([None])
    codes, rows, _ = tf.while_loop(
        lambda _codes, _rows, goes_on: goes_on,
        join,
        (codes, rows, tf.constant(True)),
        shape_invariants=(vector, vector, tf.TensorShape([])),
    )
    return codes, rows


def _count(flags: Tensor) -> Tensor:
    return tf.cast(flags, tf.int64)


def _look_up(table: dict[int, Any], keys: Tensor) -> Tensor:
    """Zeros for a key that is not in the table."""
    known = sorted(table)
    values = np.array([table[key] for key in known], "int64")
    values = np.concatenate([values, np.zeros_like(values[:1])])
    ordered = tf.constant(np.array([*known, _CODES**2], "int64"))
    places = tf.searchsorted(ordered, keys)
    return tf.gather(values, tf.where(tf.gather(ordered, places) == keys, places, len(known)))


@cache
def _tables() -> _Tables:
    tables = _Tables({}, {}, {}, {})
    for code, character in enumerate(map(chr, range(_CODES))):
        category = unicodedata.category(character)
        if category in ("Cn", "Co", "Cs"):
            continue
        if code in _HANGUL:  # These need no taking apart: they only ever gain an ending.
            letters = unicodedata.normalize("NFD", character)
            ending = (code - _HANGUL.start) % _HANGUL_ENDINGS
            first = code - ending if ending else ord(letters[0])
            tables.composed[first * _CODES + ord(letters[-1])] = code
            continue
        if (lowered := unicodedata.normalize("NFD", character.lower())) != character:
            tables.lowered[code] = [*(1 + ord(part) for part in lowered), 0, 0, 0][:4]
        if combining := unicodedata.combining(character):
            tables.combining[code] = combining
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and "<" not in parts[0] and unicodedata.is_normalized("NFC", character):
            tables.composed[int(parts[0], 16) * _CODES + int(parts[1], 16)] = code
        if f"aΣ{character}a".lower()[1] == "σ":
            tables.casing[code] = _CASED if f"aΣ{character}".lower()[1] == "σ" else _IGNORED
    return tables
