"""A trained model, ready to answer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_vqa.answering.answer import Answer
from keras_vqa.answering.doubts import Doubts
from keras_vqa.answering.prediction import WithDropout, rank_batches
from keras_vqa.answering.ranking import Blend, rank
from keras_vqa.answering.recent import RecentPhotos
from keras_vqa.backbones.images import ImageBackbone
from keras_vqa.backbones.readers import reader_kind
from keras_vqa.backbones.regions import grid_boxes
from keras_vqa.batches import Batches
from keras_vqa.console import silenced
from keras_vqa.errors import InputError
from keras_vqa.features import Features, FeatureSource, ImageFeatures, Images
from keras_vqa.features import skip_missing as without_missing
from keras_vqa.features.source import OneImage
from keras_vqa.files import PathLike
from keras_vqa.inputs import Signature
from keras_vqa.layers.fusions import suits_xla
from keras_vqa.models import logits_only
from keras_vqa.models.outputs import log_confidences
from keras_vqa.photos import Photo, open_photo
from keras_vqa.preprocessing.record import warn_of_overlap
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split
from keras_vqa.reading.loading import KerasReader, open_reader, word_pieces
from keras_vqa.reading.reader import Asked, Reading, Tensors
from keras_vqa.runs import RunFolder
from keras_vqa.runs.hub import run_name
from keras_vqa.runs.untrained import find_run, untrained_run
from keras_vqa.scoring import Ranking, accuracies, interval, score_answers
from keras_vqa.scoring.scorers import percent

_PREVIEW_SIDE = 480


class Run:
    """The model of a run folder, with its preprocessor. `keras_vqa.load` and `train` return one.

    Attributes:
        model: The Keras model, from named inputs to logits.
        preprocessor: Makes those inputs. `settings` and `vocabulary` are its own.
        signature: The names and sizes of the inputs.
        name: Its folder's path or its `hf://` name, for messages.
        photos: The last few photos, encoded.
        blend: How far it trusts a pretrained VQA model's own answers, if it starts from one.
    """

    def __init__(
        self, path: PathLike, model: keras.Model | None = None, compiled: bool = True
    ) -> None:
        # JAX would compile each operation by itself, which is slower still.
        self._is_eager = not compiled and keras.backend.backend() == "tensorflow"
        self.name, found = run_name(path), find_run(path)
        self._folder = RunFolder(found) if isinstance(found, Path) else None
        if isinstance(found, Path):
            self.description = self.folder.read_description()
        else:
            self.description, model = untrained_run(found)
        self.preprocessor = self.description.preprocessor
        self.settings, self.vocabulary = self.preprocessor.settings, self.preprocessor.vocabulary
        self._named = model or self.folder.read_model(self.description)
        self.model, self.signature = logits_only(self._named), Signature.of(self._named)
        self.model.jit_compile = suits_xla(self.model)
        self.photos = RecentPhotos(self._encode)
        self.blend = Blend(*self.description.blend) if "reading" in self.signature else None
        self._remembered: tuple[np.ndarray | None, Tensors] = None, {}

    @property
    def is_trained(self) -> bool:
        """False for a pretrained VQA model in the place of a run."""
        return self._folder is not None

    @property
    def folder(self) -> RunFolder:
        """The run's files, with `read_history()` and `read_scores()`."""
        if self._folder is None:
            raise InputError(
                f"{self.name} is a pretrained model, and has no run folder. To train from it, "
                "use the preset `default`."
            )
        return self._folder

    def ask(
        self,
        photo: Photo | ImageFeatures | int,
        question: str,
        choices: Sequence[str] = (),
        features: Features = None,
        top: int = 5,
    ) -> Answer:
        """Answer one question.

        Args:
            photo: A path, an open file, a Pillow image or what `encode` returned. With
                `features`, an image id.
            choices: Candidates to pick among; all of them are ranked.

        Example:
            ```python
            answer = keras_vqa.load("run").ask("photo.jpg", "What is on the table?")
            print(answer.answer, answer.score, answer.warnings)
            ```
        """
        asked = Question(0, "photo", question, choices=tuple(choices))
        drawn_on: Any = None
        if features is not None:
            named = QuestionSet([Question(0, str(photo), question)])
            seen = self.open_features(named, None, features)[str(photo)]
            drawn_on = photo if Path(str(photo)).is_file() else None
        elif isinstance(photo, ImageFeatures):
            seen = photo
        elif isinstance(photo, int):
            raise InputError("An image id needs `features`, the store that holds it.")
        else:
            seen, drawn_on = self.encode(photo), photo
        source, mended, reading = OneImage(seen, self.preprocessor.encoder), asked, None
        if self.blend:
            mended = replace(asked, text=self.preprocessor.speller.mend(question))
            reading = self._read(source, mended)
        batches = Batches(
            QuestionSet([mended]),
            source,
            self.vocabulary,
            self.settings,
            signature=self.signature,
            readings=[reading] if reading else None,
        )
        outputs = self._explainer.predict_on_batch(batches.inputs(batches.layout(0)))
        confidences = np.exp(outputs["log_confidences"].ravel(), dtype="float64")
        count = len(choices) or top
        answers = rank(mended, confidences, self.vocabulary, count, reading, self.blend)
        boxes, regions, words = seen.boxes, None, None
        if reading and reading.attention is not None:
            side = math.isqrt(len(reading.attention))
            boxes, regions = grid_boxes(side, side), reading.attention[:, None]
        elif "region_attention" in outputs:
            regions = outputs["region_attention"][(0,) * (1 + self.signature.packed)]
            regions = regions.reshape(len(regions), -1)[: len(seen.regions)]
        if "word_attention" in outputs:
            read = self.vocabulary.split(mended.text)[: batches.encoded.word_limit]
            words = list(zip(read, outputs["word_attention"].ravel().tolist(), strict=False))
        warnings = self.doubts(asked, answers[0].score)
        return Answer(question, answers, warnings, drawn_on, boxes, regions, words)

    @cached_property
    def doubts(self) -> Doubts:
        """From `(question, confidence)` to a sentence for each reason not to trust an answer."""
        limit, given = self.signature.word_limit(self.settings.words.limit), self.preprocessor
        if self.blend is None:
            return Doubts(self.vocabulary, limit)
        pieces = word_pieces(given.encoder)
        return Doubts(self.vocabulary, limit, pieces, given.speller, bool(self.blend.new))

    def encode(self, photo: Photo) -> ImageFeatures:
        """A photo's features. Those of the last few files are remembered."""
        return self.photos.add(photo).features

    def predict(
        self,
        questions: Questions,
        *,
        images: Images = None,
        features: Features = None,
        top: int = 5,
        verbose: int = 1,
    ) -> list[Ranking]:
        """Each question's `top` answers with their confidences, in the questions' order."""
        with silenced(not verbose):
            batches = self.batches(as_questions(questions), images, features)
        return rank_batches(self.scorer, batches, self.vocabulary, top, self.blend)

    def evaluate(
        self,
        questions: Questions,
        *,
        images: Images = None,
        features: Features = None,
        dropout_gap: bool = False,
        skip_missing: bool = False,
        verbose: int = 1,
    ) -> dict[str, Any]:
        """Percentages over every question, by the rules of the questions' benchmark.

        Beside `accuracy` and its 95 % `interval`, `trained_on` counts the questions and photos
        that the model was trained on, on which a score says little.

        Args:
            dropout_gap: Adds the accuracy with dropout left on, and the difference.
            skip_missing: Leaves out the questions whose photo is missing, and counts them.
        """
        with silenced(not verbose):
            chosen = default_split(as_questions(questions), "test", "val")
            chosen.require_answers()
            if skip_missing:
                chosen = without_missing(chosen, images, features)
            batches = self.batches(chosen, images, features)

            def answers(model: keras.Model) -> list[str]:
                rankings = rank_batches(model, batches, self.vocabulary, 1, self.blend)
                return [best.answer for (best,) in rankings]

            scores = score_answers(answers(self.scorer), chosen)
            if (overlap := self.trained_on(chosen, batches.features)) is not None:
                scores["trained_on"] = overlap
                warn_of_overlap(overlap, chosen)
            if dropout_gap:
                with WithDropout(self.scorer).in_use() as noisy:
                    each = accuracies(answers(noisy), chosen)
                scores["accuracy_with_dropout"] = percent(each)
                scores["interval_with_dropout"] = interval(each, chosen)
                scores["dropout_gap"] = round(scores["accuracy"] - percent(each), 2)
        return scores

    def trained_on(self, questions: QuestionSet, features: FeatureSource) -> dict[str, int] | None:
        """How many of these `questions`, and of their `photos`, the model was trained on.

        None for a run that does not record that, as those before version 0.4 do not.
        """
        record = self.preprocessor.record
        return None if record is None else record.overlap(questions, features)

    def batches(self, questions: QuestionSet, images: Images, features: Features) -> Batches:
        """The questions as this run's model reads them."""
        return self.preprocessor.batches(
            questions, self.open_features(questions, images, features), self.model
        )

    def open_features(
        self, questions: QuestionSet, images: Images, features: Features
    ) -> FeatureSource:
        """The features of the questions' images, from photos or from stores that suit this run."""
        return self.preprocessor.open_features(questions, images, features)

    @cached_property
    def scorer(self) -> keras.Model:
        """The model, returning the logarithm of its confidence in each answer."""
        named, temperature = self._named, self.description.temperature
        scores = log_confidences(
            named.output["logits"], named.input.get("choices"), self.settings.loss, temperature
        )
        model = keras.Model(named.input, scores)
        model.jit_compile = suits_xla(model)
        return model

    @cached_property
    def towers(self) -> list[ImageBackbone]:
        """The pretrained towers that encode photos: the backbone, and any companion."""
        given = self.preprocessor.encoder
        towers = list(map(ImageBackbone, given.towers if reader_kind(given) else [given]))
        for tower in towers:
            tower.model.run_eagerly = self._is_eager
        return towers

    @property
    def backbone(self) -> ImageBackbone:
        """The first of the `towers`."""
        return self.towers[0]

    @cached_property
    def reader(self) -> KerasReader:
        """The text side of the pretrained VQA model that it starts from."""
        return open_reader(self.preprocessor.encoder)

    @cached_property
    def _explainer(self) -> keras.Model:
        attention = {name: x for name, x in self._named.output.items() if name != "logits"}
        model = keras.Model(self._named.input, {"log_confidences": self.scorer.output, **attention})
        model.jit_compile, model.run_eagerly = suits_xla(model), self._is_eager
        return model

    def _read(self, source: FeatureSource, question: Question) -> Reading:
        """Keeps the photo's keys and values for its next question, and nothing on disk."""
        patches, remembered = source.patches("photo"), self._remembered
        if remembered[0] is None or not np.array_equal(
            remembered[0].view("u1"), patches.view("u1")
        ):
            self._remembered = remembered = patches.copy(), self.reader.remember(patches)
        return next(self.reader.read([(remembered[1], [Asked(question.text, question.choices)])]))

    def _encode(self, photo: Photo) -> tuple[ImageFeatures, Image.Image]:
        identity = self.preprocessor.encoder
        if identity.is_imported:
            raise InputError(f"This model needs {identity}. Give `features` and an image id.")
        image = open_photo(photo, identity.decoding)
        seen = [tower.encode(image) for tower in self.towers]
        features = (
            ImageFeatures.of_towers(seen, identity.grid) if reader_kind(identity) else seen[0]
        )
        image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
        return features, image


def load(path: PathLike, compiled: bool = True) -> Run:
    """Open a run. No code is run from it, so import any layers of your own first.

    Args:
        path: A folder, or `hf://owner/name[@revision]` on the Hugging Face Hub. A pretrained VQA
            model, such as `hf://Salesforce/blip-vqa-base`, answers as it is.
        compiled: Whether the first `ask` takes a few seconds to make the later ones fast.
            Turn it off for a question or two.

    Example:
        ```python
        run = keras_vqa.load("run")
        print(run.evaluate("questions.csv", images="photos")["accuracy"])
        ```
    """
    return Run(path, compiled=compiled)
