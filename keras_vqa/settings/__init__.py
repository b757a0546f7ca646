"""Settings, and the presets that are named sets of them."""

from keras_vqa.settings.presets import PRESETS, preset
from keras_vqa.settings.tree import OWN_MODEL, BackboneSettings, Settings, parse_assignments

__all__ = ["OWN_MODEL", "PRESETS", "BackboneSettings", "Settings", "parse_assignments", "preset"]
