"""Putting questions to a pretrained VQA model, whatever runs its graphs.

This needs only NumPy and the tokeniser, so a portable export uses it as it is.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

Tensors = dict[str, Any]
Graph = Callable[[Tensors], Tensors]

MAX_QUESTION_PIECES = 64
MAX_ANSWER_PIECES = 16
_PIECES_PER_CALL = 256  # Attention is over all of a call's pieces, so its cost is quadratic.
_PIECES_PER_ROUND = 1024  # The decoder waits for so many, as it would be slow on a few.


class Asked(NamedTuple):
    text: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reading:
    """What a pretrained model makes of one question about one photo.

    Attributes:
        vector: `(states, width)`, for a trained model to read. The first state is the one that
            the first piece of its answer is predicted from.
        answer: Its own answer, piece by most likely piece.
        log_probability: Of that whole answer.
        choice_log_probabilities: Of each choice's whole text.
        attention: On each patch, if it is at hand.
    """

    vector: np.ndarray
    answer: str
    log_probability: float
    choice_log_probabilities: np.ndarray
    attention: np.ndarray | None = None


class _Encoded(NamedTuple):
    asked: Asked
    states: np.ndarray
    summary: np.ndarray
    attention: np.ndarray


@dataclass(frozen=True)
class Pieces:
    """Text as a model's word pieces.

    Attributes:
        tokenizer: A `tokenizers.Tokenizer`.
        question_start, answer_start, end: The ids that mark those places.
    """

    tokenizer: Any
    question_start: int
    answer_start: int
    end: int

    @cached_property
    def compiled(self) -> Any:
        """The form of the tokeniser that encodes and decodes."""
        return self.tokenizer.compile()

    def of(self, text: str) -> list[int]:
        # The library would take a user's "[SEP]" for the mark itself.
        return self.compiled.encode(text.lower(), add_special_tokens=False).ids

    def of_question(self, text: str) -> list[int]:
        return [self.question_start, *self.of(text)[: MAX_QUESTION_PIECES - 2], self.end]

    def of_answer(self, text: str) -> list[int]:
        return [self.answer_start, *self.of(text)[: MAX_ANSWER_PIECES - 2], self.end]

    def text(self, pieces: Iterable[int]) -> str:
        return self.compiled.decode(list(pieces))

    def knows(self, word: str) -> bool:
        """Whether a word is a single piece, as common English words are."""
        return self.compiled.token_to_id(word) is not None


class Reader:
    """Reads many questions at once, laid end to end.

    Args:
        graphs: `photo`, `question`, `context` and `answer`, as `keras_vqa.backbones.blip` has them.
        room: The length to pad so many pieces to, for graphs that are compiled for each shape.
    """

    def __init__(
        self, graphs: Mapping[str, Graph], pieces: Pieces, room: Callable[[int], int] = int
    ) -> None:
        self.graphs, self.pieces, self._room = graphs, pieces, room

    def remember(self, patches: np.ndarray) -> Tensors:
        """A photo's keys and values, which serve all its questions."""
        return self.graphs["photo"]({"patches": patches.astype("float32")})

    def read(self, photos: Iterable[tuple[Tensors, Sequence[Asked]]]) -> Iterator[Reading]:
        """A reading of each question in turn, given what `remember` made of its photo."""
        waiting: list[_Encoded] = []
        for memory, questions in photos:
            for encoded in self._encode(memory, questions):
                if sum(len(each.states) for each in (*waiting, encoded)) > _PIECES_PER_ROUND:
                    yield from self._answer(waiting)
                    waiting = []
                waiting.append(encoded)
        if waiting:
            yield from self._answer(waiting)

    def _encode(self, memory: Tensors, questions: Sequence[Asked]) -> Iterator[_Encoded]:
        texts = [self.pieces.of_question(asked.text) for asked in questions]
        results = self._in_calls(
            texts, lambda laid, _: self.graphs["question"](memory | laid), _Encoded._fields[1:]
        )
        for asked, (states, summary, attention) in zip(questions, results, strict=True):
            yield _Encoded(asked, states, summary.mean(axis=0), attention.mean(axis=0))

    def _answer(self, questions: list[_Encoded]) -> Iterator[Reading]:
        decode = self._decoder(questions)
        answers = [[self.pieces.answer_start] for _ in questions]
        firsts: list[np.ndarray] = []
        scores, unfinished = np.zeros(len(questions)), list(range(len(questions)))
        while unfinished:
            given = [answers[at] for at in unfinished]
            steps = decode(given, unfinished, ("best", "best_log_probability", "summary"))
            for at, (best, log_probability, summary) in zip(unfinished, steps, strict=True):
                if len(answers[at]) == 1:
                    firsts.append(summary[0])
                answers[at].append(int(best[-1]))
                scores[at] += log_probability[-1]
            unfinished = [
                at
                for at in unfinished
                if answers[at][-1] != self.pieces.end and len(answers[at]) < MAX_ANSWER_PIECES
            ]

        owners = [at for at, each in enumerate(questions) for _ in each.asked.choices]
        choices = [self.pieces.of_answer(text) for q in questions for text in q.asked.choices]
        scored = decode(choices, owners, ("next_log_probability",))
        totals = np.array([each[:-1].sum() for (each,) in scored], "float32")
        for at, question in enumerate(questions):
            yield Reading(
                vector=np.concatenate([firsts[at], question.summary]),
                answer=self.pieces.text(p for p in answers[at][1:] if p != self.pieces.end),
                log_probability=float(scores[at]),
                choice_log_probabilities=totals[np.equal(owners, at)],
                attention=question.attention,
            )

    def _decoder(self, questions: list[_Encoded]) -> Callable[..., Iterator[list[np.ndarray]]]:
        """Gives the decoder's named outputs on some texts, each an answer to its owner."""
        states = np.vstack([question.states for question in questions])
        owners = np.repeat(range(len(questions)), [len(question.states) for question in questions])
        context = self.graphs["context"]({"states": self._padded(states, 0)})
        context = context | {"state_owners": self._padded(owners.astype("int32"), -1)}

        def decode(
            texts: list[list[int]], text_owners: list[int], outputs: Sequence[str]
        ) -> Iterator[list[np.ndarray]]:
            def call(laid: Tensors, first: int) -> Tensors:
                whose = np.array(text_owners, "int32")[first + laid["texts"].clip(0)]
                return self.graphs["answer"](context | laid | {"owners": whose})

            return self._in_calls(texts, call, outputs)

        return decode

    def _in_calls(
        self,
        texts: list[list[int]],
        call: Callable[[Tensors, int], Tensors],
        outputs: Sequence[str],
    ) -> Iterator[list[np.ndarray]]:
        """Each text's rows of the named outputs. `call` also gets the number of its first text."""
        first = 0
        while first < len(texts):
            ends = np.cumsum([len(text) for text in texts[first : first + _PIECES_PER_CALL]])
            ends = ends[ends <= _PIECES_PER_CALL]
            some = texts[first : first + len(ends)]
            laid = {
                "pieces": [piece for text in some for piece in text],
                "positions": [at for text in some for at in range(len(text))],
                "texts": [number for number, text in enumerate(some) for _ in text],
            }
            padded = {
                name: self._padded(np.array(values, "int32"), -1 if name == "texts" else 0)
                for name, values in laid.items()
            }
            result = call(padded, first)
            arrays = [np.asarray(result[name]) for name in outputs]
            for text, end in zip(some, ends, strict=True):
                yield [array[end - len(text) : end] for array in arrays]
            first += len(some)

    def _padded(self, rows: np.ndarray, filler: int) -> np.ndarray:
        widths = [(0, self._room(len(rows)) - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return np.pad(rows, widths, constant_values=filler)
