"""Everything that training reads, checked before the first step."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.features import EncoderId, Features, FeatureSource, Images, open_features
from keras_vqa.files import PathLike
from keras_vqa.questions import QuestionSet, hold_out
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split, training_splits
from keras_vqa.scoring import SCORERS
from keras_vqa.settings import Settings
from keras_vqa.text import read_glove, tokenize
from keras_vqa.text.vocabulary import common_answers


@dataclass(frozen=True)
class TrainingData:
    train: QuestionSet
    validation: QuestionSet | None
    features: FeatureSource
    word_vectors: dict[str, np.ndarray]

    def suit(self, settings: Settings) -> Settings:
        """`settings` with the word width that the pretrained vectors have."""
        if not self.word_vectors:
            return settings
        return settings.override({"words.width": len(next(iter(self.word_vectors.values())))})

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the questions, the encoder, the word vectors or the images' features."""
        encoder = self.features.encoder
        digest = hashlib.sha256(f"{encoder.name} {encoder.resolution} {encoder.grid}".encode())
        for questions in filter(None, (self.train, self.validation)):
            for q in questions:
                digest.update(repr((q.image, q.text, q.answers, q.choices)).encode())
            digest.update(self.features.fingerprint(questions.images).encode())
        for vector in self.word_vectors.values():
            digest.update(vector.tobytes())
        return digest.hexdigest()[:16]


def prepare(
    questions: Questions,
    settings: Settings,
    *,
    images: Images = None,
    features: Features = None,
    split: str | None = None,
    validation: Questions | None = None,
    glove: PathLike | None = None,
    encoder: EncoderId | None = None,
) -> TrainingData:
    """Split the questions, find or extract every image's features, and read the word vectors.

    Without `validation`, a file's own val split is used, or else `settings.validation_share` of
    the photos. A test split is read only if `split` names it.
    """
    everything = as_questions(questions)
    train, held = training_splits(everything, split)
    if validation is not None:
        held = default_split(as_questions(validation), "val")
    extra = [question for question in train if question.is_extra]
    train = train.holding(question for question in train if not question.is_extra)
    if not train:
        raise InputError(
            f"{everything.source} has nothing to train on. Visual Genome only adds to VQA."
        )
    for each in filter(None, (train, held)):
        each.require_answers()
    if held and held.scorer != train.scorer:
        raise InputError(f"{held.source} is scored by other rules than {train.source}.")
    vectors = _read_vectors(glove, everything, train) if glove else {}

    backbone = settings.backbone
    encoder = encoder or EncoderId.of_backbone(backbone.name, backbone.resolution, backbone.grid)
    source = open_features(train.images + (held.images if held else []), images, features, encoder)
    if held is None:
        train, held = hold_out(train, settings.validation_share, source.index.position)
    if extra:
        train = _with_extra(train, held, train.holding(extra), settings)
    return TrainingData(train, held, source, vectors)


def _with_extra(
    train: QuestionSet, held: QuestionSet | None, extra: QuestionSet, settings: Settings
) -> QuestionSet:
    """Add the extra questions that are on training images and have a known answer."""
    key = SCORERS[train.scorer].key
    known = set(map(key, common_answers(train, settings.num_answers)))
    allowed = set(train.images) - set(held.images if held else ())
    kept = [q for q in extra if q.image in allowed and key(q.answers[0]) in known]
    note(
        f"Visual Genome: {len(kept):,} of {len(extra):,} questions have a training image and answer"
    )
    return train.holding([*train, *kept])


def _read_vectors(
    glove: PathLike, everything: QuestionSet, train: QuestionSet
) -> dict[str, np.ndarray]:
    texts = {q.text for q in everything if q.is_extra}
    texts |= {text for q in train for text in (q.text, *q.answers, *q.choices)}
    return read_glove(glove, {word for text in texts for word in tokenize(text)})
