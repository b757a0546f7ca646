"""An exported run, ready to answer."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_vqa.answering.doubts import Doubts
from keras_vqa.answering.ranking import Blend, rank
from keras_vqa.backbones.regions import ImageFeatures
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike
from keras_vqa.inputs import Signature
from keras_vqa.photos.decoding import open_photo, square_pixels
from keras_vqa.portable.description import READER, TOKENIZER_FILE, Description
from keras_vqa.portable.engines import Arrays, open_graph
from keras_vqa.portable.features import given_features
from keras_vqa.portable.tensors import Assembler, Group
from keras_vqa.questions.records import Question
from keras_vqa.reading.reader import Asked, Pieces, Reader
from keras_vqa.scoring.rankings import Ranking, as_json
from keras_vqa.text.spelling import Speller
from keras_vqa.text.vocabulary import Vocabulary

_PHOTOS_AT_ONCE = 256  # Those with like numbers of questions then share a call.


class EncodedPhoto(NamedTuple):
    """A photo's features, and its keys and values for a pretrained VQA model."""

    seen: ImageFeatures
    memory: Arrays


class ExportedModel:
    """Answers as the run that was exported does. It is not thread-safe.

    Attributes:
        engines: What runs each graph, by its name.
    """

    def __init__(self, folder: PathLike, threads: int | None = None) -> None:
        self.description = given = Description.read(Path(folder))
        # Left to itself, a runtime counts the cores of the host and not of its container.
        self.threads = threads or os.process_cpu_count() or 1
        self.engines = {
            name: open_graph(Path(folder, file), self.threads)
            for name, file in given.graphs.items()
        }
        self.vocabulary, signature = Vocabulary(**given.vocabulary), Signature(**given.signature)
        self._assemble = Assembler(signature, self.vocabulary, given.word_limit)
        self._doubts = Doubts(self.vocabulary, signature.word_limit(given.word_limit))
        self._blend = Blend(*given.blend) if given.blend else None
        if given.pieces and self._blend:
            from tokenizers import Tokenizer

            tokenizer = Tokenizer.from_str(Path(folder, TOKENIZER_FILE).read_text("utf-8"))
            self._pieces = pieces = Pieces(tokenizer, **given.pieces)
            self._speller = speller = Speller(self.vocabulary.words, pieces.knows)
            self._doubts = replace(
                self._doubts, pieces=pieces, speller=speller, reads_choices=bool(self._blend.new)
            )

    def encode(self, photo: Any) -> EncodedPhoto:
        """Do a photo's part of the work, once for all its questions.

        Args:
            photo: A path, an open file or a Pillow image. For a model of imported features, an
                `.npz` file or a dict with `regions`, and maybe `boxes` and `pooled`.
        """
        if isinstance(photo, EncodedPhoto):
            return photo
        seen = photo if isinstance(photo, ImageFeatures) else self._features(photo)
        if self._blend is None or seen.patches is None:
            return EncodedPhoto(seen, {})
        return EncodedPhoto(seen, self._reader.remember(seen.patches))

    def ask(
        self, photo: Any, question: str, choices: Sequence[str] = (), top: int | None = None
    ) -> dict[str, Any]:
        """What `keras-vqa ask --json` prints: `answers`, `sure` and `warnings`.

        Args:
            photo: What `encode` takes, or what it returned.
            choices: Candidates to pick among; all of them are ranked.
        """
        if isinstance(choices, str):
            raise InputError(f"`choices` must be a list of texts. Received: {choices!r}")
        asked = Question(0, "photo", question, choices=tuple(choices))
        ((answers,),) = self.predict([(photo, [asked])], len(choices) or top)
        return as_json(answers, self._doubts(asked, answers[0].score))

    def predict(
        self, photos: Iterable[tuple[Any, Sequence[str | Question]]], top: int | None = None
    ) -> Iterator[list[Ranking]]:
        """For each photo and its questions, each question's `(answer, confidence)` pairs.

        With many questions, this is quicker than `ask`.
        """
        top = self.description.top if top is None else top
        if top < 1:
            raise InputError(f"`top` must be at least 1. Received: {top}")
        groups = (self._group(photo, questions) for photo, questions in photos)
        most = self.description.questions_per_call
        # Several calls at once fill the cores better than one, where the runtime allows them.
        with ThreadPoolExecutor(self.threads if most > 1 else 1) as pool:
            while some := list(islice(groups, _PHOTOS_AT_ONCE)):
                rankings: list[list[Ranking]] = [[] for _ in some]
                calls = list(_calls(some, most))
                each = pool.map if len(calls) > 1 else map
                for call, scores in zip(calls, each(self._scores, calls), strict=True):
                    for (owner, part), rows in zip(call, scores, strict=True):
                        rankings[owner] += self._ranked(part, rows, top)
                yield from rankings

    def _scores(self, call: list[tuple[int, Group]]) -> np.ndarray:
        inputs = self._assemble([group for _, group in call])
        return self.engines["question"](inputs)["log_confidences"]

    @property
    def _reader(self) -> Reader:
        graphs = {n.removeprefix(READER): x for n, x in self.engines.items() if READER in n}
        return Reader(graphs, self._pieces)

    def _features(self, photo: Any) -> ImageFeatures:
        given, seen = self.description, []
        if not given.towers:
            return given_features(photo, given.feature_width, "pooled" in given.signature["names"])
        image = open_photo(photo, given.decoding)
        for name, resizing in given.towers.items():
            found = self.engines[name]({"pixels": square_pixels(image, **resizing)[None]})
            rounded = (found[key][0].astype("float16") for key in ("regions", "pooled"))
            seen.append(ImageFeatures.of_grid(*rounded))
        return seen[0] if given.grid is None else ImageFeatures.of_towers(seen, given.grid)

    def _group(self, photo: Any, questions: Sequence[str | Question]) -> Group:
        if isinstance(questions, str):
            raise InputError(f"Give a list of questions for each photo. Received: {questions!r}")
        asked = [Question(0, "photo", q) if isinstance(q, str) else q for q in questions]
        seen, memory = self.encode(photo)
        if self._blend is None:
            return Group(seen, asked, [None] * len(asked))
        asked = [replace(question, text=self._speller.mend(question.text)) for question in asked]
        readings = self._reader.read([(memory, [Asked(q.text, q.choices) for q in asked])])
        return Group(replace(seen, patches=None), asked, list(readings))

    def _ranked(self, group: Group, log_confidences: np.ndarray, top: int) -> Iterator[Ranking]:
        for question, reading, row in zip(
            group.questions, group.readings, log_confidences, strict=False
        ):
            confidences = np.exp(row, dtype="float64")
            yield rank(question, confidences, self.vocabulary, top, reading, self._blend)


def _calls(groups: list[Group], most: int) -> Iterator[list[tuple[int, Group]]]:
    """The parts of groups for each call, with their groups' numbers. They are padded alike."""
    parts = [
        (number, Group(seen, questions[at : at + most], readings[at : at + most]))
        for number, (seen, questions, readings) in enumerate(groups)
        for at in range(0, len(questions), most)
    ]
    parts.sort(key=lambda part: -len(part[1].questions))  # Stable, so a group's stay in order.
    while parts:
        count = most // len(parts[0][1].questions)
        yield parts[:count]
        del parts[:count]
