"""From questions and photos to the named tensors that a model reads."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import keras

from keras_vqa.backbones.readers import named_backbone, reading_sizes
from keras_vqa.batches import Batches
from keras_vqa.batches.serving import serve_epochs
from keras_vqa.console import note, silenced
from keras_vqa.errors import InputError
from keras_vqa.features import (
    EncoderId,
    Features,
    FeatureSource,
    Images,
    check_features,
    open_features,
)
from keras_vqa.inputs import INPUTS, Signature
from keras_vqa.models.outputs import implied_loss
from keras_vqa.preprocessing.feeding import as_expected
from keras_vqa.preprocessing.record import TrainingRecord
from keras_vqa.questions import QuestionSet
from keras_vqa.questions.images import has_embedded_photos
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split, select_split, training_splits
from keras_vqa.reading.loading import word_pieces
from keras_vqa.settings import OWN_MODEL, Settings
from keras_vqa.settings import preset as preset_settings
from keras_vqa.text import Vocabulary
from keras_vqa.text.spelling import Speller

_WORD_STEP = 8  # A plain model's rows of words are a multiple of this long.


@dataclass
class Preprocessor:
    """Turns questions and photos into a model's inputs. It is saved with the model, as data.

    Attributes:
        settings: Among them, the rule that splits text into words.
        vocabulary: Its `words` and `answers` give an embedding's and a classifier's sizes.
        encoder: The backbone that makes the image features.
        feature_width: The width of a region.
        detector: Statistics that tell unnamed imported features from another detector's.
        sizes: The axes that `inputs` fixes, by name.
        record: What was given out for training; None if that is not known.
        examples: A few questions that were asked of several training photos.

    Example:
        ```python
        preprocessor = keras_vqa.Preprocessor.from_questions("train.csv", images="photos")
        inputs = preprocessor.inputs("tokens", "pooled")
        words = keras.layers.Embedding(len(preprocessor.vocabulary.words), 64)(inputs["tokens"])
        both = keras.ops.concatenate([keras.ops.sum(words, axis=1), inputs["pooled"]], axis=1)
        model = keras.Model(inputs, keras.layers.Dense(len(preprocessor.vocabulary.answers))(both))
        model.compile("adam", keras.losses.CategoricalCrossentropy(from_logits=True))
        model.fit(preprocessor.dataset("train.csv", images="photos", model=model, training=True))
        keras_vqa.save("run", model, preprocessor)
        ```
    """

    settings: Settings = field(repr=False)
    vocabulary: Vocabulary = field(repr=False)
    encoder: EncoderId
    feature_width: int
    detector: str = field(default="", repr=False)
    sizes: Mapping[str, int] = field(default_factory=dict)
    record: TrainingRecord | None = field(default=None, repr=False)
    examples: list[str] = field(default_factory=list)

    @classmethod
    def from_questions(
        cls,
        questions: Questions,
        *,
        images: Images = None,
        features: Features = None,
        preset: str = "small",
        settings: Mapping[str, Any] | None = None,
        split: str | None = None,
        verbose: int = 1,
    ) -> "Preprocessor":
        """Learn the vocabularies from training questions, and encode their photos.

        Args:
            questions: Files, or what `read_questions` returned. Rows marked val or test are left
                out unless `split` names them.
            images: A folder of photos, which the `backbone.*` settings say how to encode.
            features: A feature store, in place of `images`.
            settings: Changes to `preset`, such as `{"backbone.name": "resnet18"}`.
        """
        chosen = preset_settings(preset).override({**(settings or {}), "model.family": OWN_MODEL})
        with silenced(not verbose):
            train, _ = training_splits(as_questions(questions), split)
            train.require_answers()
            source = feature_source([train], images, features, named_backbone(chosen.backbone))
        return cls.fit(train, source, chosen)

    @classmethod
    def fit(
        cls,
        train: QuestionSet,
        features: FeatureSource,
        settings: Settings,
        vocabulary: Vocabulary | None = None,
    ) -> "Preprocessor":
        """`from_questions`, for features that are open already and maybe a known vocabulary."""
        vocabulary = vocabulary or Vocabulary.fit(train, settings)
        sizes = reading_sizes(features.encoder)
        if settings.model.family == OWN_MODEL:
            # With fixed lengths, even a model that ignores padding answers alike in any batch.
            texts = {"words": {q.text for q in train}}
            texts["choice_words"] = {choice for q in train for choice in q.choices}
            for axis, each in texts.items():
                longest = max((len(vocabulary.split(text)) for text in each), default=0)
                sizes[axis] = min(
                    settings.words.limit, _WORD_STEP * math.ceil((longest + 1) / _WORD_STEP)
                )
            if not features.encoder.is_imported:
                sizes["regions"] = len(features.regions(train[0].image))
        return cls(
            settings=settings,
            vocabulary=vocabulary,
            encoder=features.encoder,
            feature_width=features.width,
            detector=features.signature(),
            sizes=sizes,
            record=TrainingRecord(),
            examples=_common_questions(train, vocabulary),
        )

    def inputs(self, *names: str) -> dict[str, Any]:
        """A `keras.Input` for each name, with a row for each question.

        | Name | Shape after the batch axis | Holds |
        |---|---|---|
        | `tokens` | words | Word ids, padded with 0 on the right |
        | `tags` | words | Part-of-speech ids, below `len(keras_vqa.text.TAGS)` |
        | `choices` | choices, words | Word ids. The model then returns a score for each choice |
        | `regions` | regions, width | The image's features |
        | `region_mask` | regions | True for real regions |
        | `boxes` | regions, 4 | Left, top, right and bottom, as shares of the photo |
        | `pooled` | width | The image as one vector |
        | `reading` | states, width | A pretrained VQA model's states, if the backbone is one |
        """
        if not names or set(names) - INPUTS.keys():
            raise InputError(f"Name one or more of {', '.join(INPUTS)}. Received: {names}")
        if "reading" in names and "states" not in self.sizes:
            raise InputError(
                f"`reading` needs a backbone that is a whole VQA model, as the preset `default` "
                f"has. Received: {self.encoder}"
            )
        sizes = {**self.sizes, "width": self.feature_width}
        return Signature(names, packed=False, sizes=sizes).keras_inputs("float32")

    def dataset(
        self,
        questions: Questions,
        *,
        model: keras.Model,
        images: Images = None,
        features: Features = None,
        batch_size: int | None = None,
        training: bool = False,
        split: str | None = None,
        verbose: int = 1,
    ) -> Any:
        """One epoch of batches, for `fit`, `evaluate` or `predict`.

        It is a `tf.data.Dataset`, or without TensorFlow a `keras.utils.PyDataset`.

        Args:
            model: Says which inputs to give. Compile it first: a target is a score for each
                answer, or for a sparse loss the answer's id.
            batch_size: By default, the settings'.
            training: Shuffles afresh for each epoch. Of a file with splits it takes train, and
                otherwise val or else test, unless `split` names another.
        """
        changes = {"batch_size": batch_size, "min_batches": 1} if batch_size is not None else {}
        settings = self.settings.override(
            {**changes, "loss": implied_loss(model, self.settings.loss)}
        )
        with silenced(not verbose):
            chosen = as_questions(questions)
            if training:
                chosen, _ = training_splits(chosen, split)
                chosen.require_answers()
            else:
                chosen = (
                    select_split(chosen, split) if split else default_split(chosen, "val", "test")
                )
            source = self.open_features(chosen, images, features)
            batches = replace(self, settings=settings).batches(
                chosen, source, model, training=training, even=False
            )
        if training and self.record is not None:
            self.record = self.record.adding(chosen, None, source)
        return serve_epochs(lambda *at: as_expected(batches.batch(*at), model), len(batches))

    def batches(
        self, questions: QuestionSet, features: FeatureSource, model: keras.Model, **options: Any
    ) -> Batches:
        """The `Batches` that `model` reads. Says so if it cannot read some questions to the end."""
        signature = Signature.of(model)
        if "reading" in signature:
            mend = self.speller.mend
            questions = questions.holding(replace(q, text=mend(q.text)) for q in questions)
        batches = Batches(
            questions, features, self.vocabulary, self.settings, signature=signature, **options
        )
        if (encoded := batches.encoded).num_cut and "tokens" in signature:
            note(
                f"{encoded.num_cut:,} question(s) of {questions.source} are longer than the "
                f"{encoded.word_limit} words that the model reads (`words.limit`), and are cut."
            )
        return batches

    @cached_property
    def speller(self) -> Speller:
        """For a model that reads a pretrained one's states, which knows what is a real word."""
        return Speller(self.vocabulary.words, word_pieces(self.encoder).knows)

    def open_features(
        self, questions: QuestionSet, images: Images, features: Features
    ) -> FeatureSource:
        """The features of these questions' images, from photos or from stores of the right kind."""
        source = feature_source([questions], images, features, self.encoder)
        self.check_features(source)
        return source

    def check_features(self, source: FeatureSource, name: object = "This model") -> None:
        """Refuse features of another backbone or detector. `name` stands for the model."""
        check_features(source, self.encoder, self.feature_width, self.detector, model=name)

    def suited_to(self, model: keras.Model) -> "Preprocessor":
        """A copy for a user's model: with its kind of loss, and no answers if it scores choices."""
        vocabulary = self.vocabulary
        if "choices" in Signature.of(model):
            vocabulary = Vocabulary(vocabulary.words, [], vocabulary.scorer, vocabulary.symbols)
        settings = self.settings.override({"loss": implied_loss(model, self.settings.loss)})
        return replace(self, settings=settings, vocabulary=vocabulary)


def _common_questions(train: QuestionSet, vocabulary: Vocabulary, count: int = 4) -> list[str]:
    """The commonest, each with another opening. A rare one might say something private."""
    by_opening: dict[tuple[str, ...], str] = {}
    for text, times in Counter(question.text for question in train).most_common(200):
        if times >= 3:
            by_opening.setdefault(tuple(vocabulary.split(text)[:2]), text)
    return list(by_opening.values())[:count]


def feature_source(
    sets: list[QuestionSet], images: Images, features: Features, backbone: EncoderId
) -> FeatureSource:
    """The features of every image of `sets`. Without a source, they must bring their own photos."""
    if features is None and (images is None or all(map(has_embedded_photos, sets))):
        images = {name: file for each in sets for name, file in each.photos.items()} or None
    return open_features(
        [name for each in sets for name in each.images], images, features, backbone
    )
