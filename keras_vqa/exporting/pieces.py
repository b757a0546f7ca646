"""`reading.reader.Pieces` as a TensorFlow graph, for a WordPiece tokeniser.

What each character and each piece becomes is asked of the library, and kept in tables.
"""

import json
import sys
import unicodedata
from typing import Any

import tensorflow as tf
from tokenizers import Tokenizer
from tokenizers.models import WordPiece

from keras_vqa.errors import InputError
from keras_vqa.exporting.text import character_ranges, lookup_table, replaced, text_table
from keras_vqa.exporting.unicode import lower_and_compose
from keras_vqa.reading.reader import MAX_QUESTION_PIECES, Pieces

Tensor = Any

_PAST_CHINESE = 0x30000


class GraphPieces(tf.Module):
    """Text to piece ids, and back."""

    def __init__(self, pieces: Pieces) -> None:
        super().__init__()
        tokenizer, compiled = pieces.tokenizer, pieces.compiled
        model = json.loads(tokenizer.to_str())["model"]
        if model["type"] != "WordPiece":
            raise InputError(
                f"A SavedModel cannot hold this model's {model['type']} tokeniser. Export it with "
                '`format="onnx"` or `format="litert"`.'
            )
        self.question_start, self.answer_start = pieces.question_start, pieces.answer_start
        self.end = pieces.end
        self._prefix, self._longest_word = (
            model["continuing_subword_prefix"],
            model["max_input_chars_per_word"] or tf.int32.max,
        )
        ids = range(compiled.get_vocab_size())
        names = [compiled.id_to_token(number) for number in ids]
        self._unknown, self._longest = names.index(model["unk_token"]), max(map(len, names))
        self.ids, self.characters = lookup_table(names, -1), text_table(_normalised(tokenizer))
        # A piece is written one way at the start, and another after a piece such as this.
        word = next(number for number in ids if names[number].isalpha())
        later = [pieces.text([word, number]) for number in ids]
        self._texts = tf.constant(
            [
                [*(pieces.text([number]) for number in ids), ""],
                [*(text.removeprefix(names[word]) for text in later), ""],
            ]
        )

    def of_questions(self, texts: Tensor) -> Any:
        """A ragged tensor of each question's ids, with its marks."""
        private = character_ranges(r"\p{Co}")  # Left out of the table, being so many.
        texts = tf.strings.regex_replace(lower_and_compose(texts), f"[{private}]", "")
        characters = tf.strings.unicode_split(texts, "UTF-8")
        characters = characters.with_values(replaced(characters.values, self.characters))
        most = MAX_QUESTION_PIECES - 2
        words = tf.strings.split(tf.strings.reduce_join(characters, axis=1))[:, :most]
        ids = words.with_values(self._of_words(words.values)).merge_dims(1, 2)[:, :most]
        start, end = (tf.fill((tf.size(texts), 1), x) for x in (self.question_start, self.end))
        return tf.concat([start, ids, end], axis=1)

    def text(self, ids: Tensor) -> Tensor:
        """One text, from its ids. Marks are left out."""
        first, later = tf.unstack(
            tf.gather(self._texts, tf.minimum(ids, self._texts.shape[1] - 1), axis=1)
        )
        is_later = tf.cumsum(tf.cast(first != "", tf.int32), exclusive=True) > 0
        return tf.strings.reduce_join(tf.where(is_later, later, first))

    def knows(self, words: Tensor) -> Tensor:
        return self.ids.lookup(words) >= 0

    def _of_words(self, words: Tensor) -> Any:
        """Each word's longest first piece, again and again. If none fits, the word is unknown."""
        sizes = tf.range(1, self._longest + 1)

        def cut(rest: Tensor, ids: Tensor, failed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            left = tf.strings.length(rest, "UTF8_CHAR")
            spread = tf.zeros_like(left)[:, None] + sizes
            starts = tf.strings.substr(
                tf.broadcast_to(rest[:, None], tf.shape(spread)), 0 * spread, spread, "UTF8_CHAR"
            )
            found = self.ids.lookup(tf.where(tf.shape(ids)[1] > 0, self._prefix, "") + starts)
            size = tf.reduce_max(tf.where((found >= 0) & (sizes <= left[:, None]), sizes, 0), 1)
            piece = tf.where(size > 0, tf.gather(found, tf.maximum(size - 1, 0), batch_dims=1), -1)
            taken = tf.where(size > 0, size, left)
            rest = tf.strings.substr(rest, taken, left - taken, "UTF8_CHAR")
            return rest, tf.concat([ids, piece[:, None]], 1), failed | ((size == 0) & (left > 0))

        too_long = tf.strings.length(words, "UTF8_CHAR") > self._longest_word
        vector = tf.TensorShape([None])
        _, ids, failed = tf.while_loop(
            lambda rest, *_: tf.reduce_any(rest != ""),
            cut,
            (tf.where(too_long, "", words), tf.zeros((tf.size(words), 0), tf.int32), too_long),
            shape_invariants=(vector, tf.TensorShape([None, None]), vector),
        )
        unknown = tf.where(failed, self._unknown, -1)[:, None]
        ids = tf.concat([unknown, tf.where(failed[:, None], -1, ids)], axis=1)
        return tf.ragged.boolean_mask(ids, ids >= 0)


def _normalised(tokenizer: Tokenizer) -> dict[str, str]:
    """What stands for each character that changes, with spaces where it ends a word.

    The library shows that only through pieces, so here each character is one.
    """
    characters = list(filter(_needs_entry, map(chr, range(sys.maxunicode + 1))))
    names = ["[UNK]", *characters, *(f"##{character}" for character in characters)]
    speller = Tokenizer(WordPiece({name: number for number, name in enumerate(names)}))
    speller.normalizer, speller.pre_tokenizer = tokenizer.normalizer, tokenizer.pre_tokenizer
    spell = speller.compile().tokenize
    changed: dict[str, str] = {}
    for character in characters:
        text = " ".join(spell(f"a{character}a")).replace(" ##", "")[1:-1]
        changed |= {character: text} if text != character else {}
    return changed


def _needs_entry(character: str) -> bool:
    category = unicodedata.category(character)
    # The library knows whole blocks as Chinese, with what is not yet assigned in them.
    return category not in ("Co", "Cs") and (category != "Cn" or ord(character) < _PAST_CHINESE)
