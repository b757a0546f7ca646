"""Refusing a setting that would do nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import keras

from keras_vqa.backbones.readers import reader_kind
from keras_vqa.errors import InputError
from keras_vqa.inputs import Signature
from keras_vqa.models.building import build_family
from keras_vqa.preprocessing import Preprocessor
from keras_vqa.settings import OWN_MODEL, Settings
from keras_vqa.settings.tree import ALIASES, watched
from keras_vqa.text import Vocabulary
from keras_vqa.training.compiling import with_siamese_loss
from keras_vqa.training.data import TrainingData
from keras_vqa.training.job import Build

# Only a model reads these. Training reads all the others.
_MODEL_KEYS = ("model.", "encoder.", "dropout.", "adapter.", "words.width", "words.per_path")
_DECAY_KEYS = {"optimizer.decay", "optimizer.decay_epochs"}  # These act on any optimiser.


def unread_settings(
    settings: Settings, data: TrainingData | None = None, model: Build | None = None
) -> set[str]:
    """The keys that make no difference to this training, found by watching the model being built.

    Settings that contradict each other or the model raise `InputError`.

    Args:
        data: Needed for a user's `model`, and to tell what GloVe's vectors settle.
    """
    read = {"model.family"}
    if model is None:
        built = sketch(watched(settings, read), data)
    else:
        assert data is not None
        settings = data.with_word_vectors(settings).override({"model.family": OWN_MODEL})
        preprocessor = Preprocessor.fit(data.train, data.features, settings)
        built = model(replace(preprocessor, settings=watched(settings, read)))
    signature = Signature.of(built)
    with_siamese_loss(built, settings)
    read |= {
        alias for alias, meant in ALIASES.get(settings.model.family, {}).items() if meant in read
    }

    keys = settings.flat().keys()
    unread = {key for key in keys if key.startswith(_MODEL_KEYS)} - read
    if data is not None and data.word_vectors:
        unread.add("words.width")
    if "reading" in signature:
        unread.discard("adapter.new_answers")
    if data is not None and not reader_kind(data.features.encoder):
        unread.add("backbone.companion")
    if "choices" in signature:
        unread.add("num_answers")
    if not signature.packed:
        unread.add("questions_per_image")
    if built.compiled:
        unread |= {key for key in keys if key.startswith("optimizer.")} - _DECAY_KEYS
    return unread


def sketch(settings: Settings, data: TrainingData | None) -> keras.Model:
    """The settings' built-in model, for a tiny vocabulary and narrow features."""
    can_read = data is None or reader_kind(data.features.encoder)
    reading = {"states": 2, "state_width": 2} if can_read else None
    return build_family(settings, Vocabulary("ab", "ab", "exact"), 2, reading)


def changed_keys(base: Settings, changes: Mapping[str, Any]) -> set[str]:
    """The keys to which `changes` give another value.

    A value for every key, as `tune` writes them, is a preset of its own and changes none.
    """
    before, after = base.flat(), base.override(changes).flat()
    if 2 * len(changes) > len(before):  # A file from an earlier version lacks the newer keys.
        return set()
    return {key for key in changes if before[key] != after[key]}


def refuse_unread(
    keys: Iterable[str],
    plans: Iterable[Settings],
    data: TrainingData | None = None,
    model: Build | None = None,
) -> None:
    """Raise `InputError` if one of the keys, which the user set or varied, matters in no plan."""
    unread = set(keys)
    for settings in plans:
        unread &= unread_settings(settings, data, model)
    if "words.width" in unread and data is not None and data.word_vectors:
        raise InputError("`words.width` would do nothing: the vectors in `glove` give the width.")
    if unread:
        names = ", ".join(f"`{key}`" for key in sorted(unread))
        raise InputError(
            f"{names} would do nothing: with the other settings as they are, this model does not "
            f"read {'it' if len(unread) == 1 else 'them'}. See docs/settings.md."
        )
