"""Which settings a training starts from, before the user's changes."""

from collections.abc import Mapping
from typing import Any

from keras_vqa.backbones.readers import reader_kind
from keras_vqa.console import note
from keras_vqa.features import EncoderId, Features
from keras_vqa.features.opening import as_source
from keras_vqa.settings import OWN_MODEL, PRESETS, Settings
from keras_vqa.settings import preset as preset_settings


def starting_settings(
    preset: str | None,
    changes: Mapping[str, Any],
    features: Features | EncoderId = None,
    is_own_model: bool = False,
) -> Settings:
    """A preset's settings, or what it falls back on with features of another kind.

    A user's model gets siamese dropout only by asking for it.

    Args:
        features: The stores to train on, or the backbone of the run to go on from.
    """
    name = preset or ("small" if is_own_model else "default")
    settings = preset_settings(name)
    if (fallback := PRESETS[name].without_pretrained) is not None:
        given = settings.override(changes).backbone
        if features is None:
            encoder = EncoderId.of_backbone(given.name, given.resolution, given.grid)
        else:
            encoder = features if isinstance(features, EncoderId) else as_source(features).encoder
        if not reader_kind(encoder):
            settings = Settings().override(fallback.changes)
            note(
                f"`{name}` starts from blip-vqa-base, but these features are from "
                f"{encoder.folder or encoder.short_name}. So it trains {fallback.description}."
            )
    if not is_own_model:
        return settings
    return settings.override(
        {"model.family": OWN_MODEL} | ({} if preset else {"siamese.output": 0})
    )
