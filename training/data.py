"""Everything that training reads, checked before the first step."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from keras_vqa.backbones.readers import named_backbone, reader_kind
from keras_vqa.console import note, silenced
from keras_vqa.errors import InputError
from keras_vqa.features import EncoderId, Features, FeatureSource, Images
from keras_vqa.features import skip_missing as without_missing
from keras_vqa.files import PathLike
from keras_vqa.preprocessing import TrainingRecord
from keras_vqa.preprocessing.preprocessor import feature_source
from keras_vqa.questions import QuestionSet, hold_out, with_distinct_images
from keras_vqa.questions.reading import Questions, as_questions
from keras_vqa.questions.splits import default_split, training_splits
from keras_vqa.scoring import SCORERS
from keras_vqa.settings import Settings
from keras_vqa.text import read_glove, tokenize
from keras_vqa.text.vocabulary import common_answers
from keras_vqa.training.forecast import forecast


@dataclass(frozen=True)
class TrainingData:
    """What `prepare` returns: the questions, split, with their features and word vectors."""

    train: QuestionSet
    validation: QuestionSet | None
    features: FeatureSource
    word_vectors: dict[str, np.ndarray]

    def with_word_vectors(self, settings: Settings) -> Settings:
        """`settings` with what follows from the pretrained word vectors, if there are any."""
        if not self.word_vectors:
            return settings
        width = len(next(iter(self.word_vectors.values())))
        return settings.override({"words.width": width, "words.pretrained": True})

    def with_validation(self, settings: Settings) -> "TrainingData":
        """For a search, which compares models on held-out photos where `train` would use folds."""
        if self.validation is not None or not settings.folds:
            return self
        train, held = hold_out(self.train, Settings().validation_share, self.features.content_key)
        return replace(self, train=train, validation=held)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the questions, the backbone, the word vectors or the images' features."""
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
    record: TrainingRecord | None = None,
    skip_missing: bool = False,
    verbose: int = 1,
) -> TrainingData:
    """Split the questions, find or extract every image's features, and read the word vectors.

    Without `validation`, a file's own val split is used, or else `settings.validation_share` of
    the photos, where copies of a photo count as one. A test split is read only if `split` names it.

    Args:
        encoder: The backbone for `images`, in place of the settings'.
        record: An earlier run's. Its photos keep their roles, so that the model is never
            validated on one that it has learned.
        skip_missing: Leaves out the questions whose photo is missing, and counts them.
    """
    with silenced(not verbose):
        everything = as_questions(questions)
        train, held = training_splits(everything, split)
        if validation is not None:
            held = default_split(as_questions(validation), "val")
        if held and images is None and features is None:
            train, held = with_distinct_images([train, held])
        extra = [question for question in train if question.is_extra]
        train = train.holding(question for question in train if not question.is_extra)
        if not train:
            raise InputError(
                f"{everything.source} has nothing to train on. Visual Genome only adds to VQA."
            )
        if skip_missing:
            train = without_missing(train, images, features)
            held = without_missing(held, images, features) if held else None
        given = [train, held] if held else [train]
        for each in given:
            each.require_answers()
        if len({type(SCORERS[each.scorer]).key for each in given}) > 1:
            raise InputError(f"{given[1].source} is scored by other rules than {train.source}.")
        vectors = _read_vectors(glove, train.holding([*train, *extra]), settings) if glove else {}

        encoder = encoder or named_backbone(settings.backbone)
        if features is None and settings.adapter.units and reader_kind(encoder):
            forecast(encoder, given)
        source = feature_source(given, images, features, encoder)
        if held is None and settings.validation_share:
            train, held = _hold_out(train, source, settings.validation_share, record)
        if extra:
            train = _with_extra(train, held, train.holding(extra), settings)
    return TrainingData(train, held, source, vectors)


def _hold_out(
    questions: QuestionSet, features: FeatureSource, share: float, record: TrainingRecord | None
) -> tuple[QuestionSet, QuestionSet | None]:
    if record is None:
        return hold_out(questions, share, features.content_key)
    roles = list(zip(questions, record.roles(questions, features), strict=True))
    _, new = hold_out(
        questions.holding(q for q, role in roles if role == "new"), share, features.content_key
    )
    held = {q.image for q, role in roles if role == "validate"} | set(new.images if new else ())
    if not held or held == set(questions.images):
        return questions, None
    return (
        questions.holding(q for q in questions if q.image not in held),
        questions.holding(q for q in questions if q.image in held),
    )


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


def _read_vectors(glove: PathLike, train: QuestionSet, settings: Settings) -> dict[str, np.ndarray]:
    texts = {q.text for q in train}
    texts |= {text for q in train if not q.is_extra for text in (*q.answers, *q.choices)}
    return read_glove(glove, {w for text in texts for w in tokenize(text, settings.words.symbols)})
