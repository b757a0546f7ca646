"""Loading a `.keras` file without running code from it."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

import keras_vqa.layers  # noqa: F401  Registers the classes that a saved model names.
from keras_vqa.errors import InputError

_KERAS_PACKAGES = ("keras", "keras_hub", "builtins")
_REGISTER = "@keras.saving.register_keras_serializable()"


def load_model(path: Path) -> keras.Model:
    with zipfile.ZipFile(path) as archive:
        config = json.loads(archive.read("config.json"))
    if obstacle := loading_obstacle(config):
        raise InputError(f"{path} cannot be loaded. {obstacle}")
    return keras.saving.load_model(path, compile=False, safe_mode=True)


def loading_obstacle(config: dict[str, Any]) -> str | None:
    """Why this process could not load a serialised model, and the cure; None if it could."""
    for entry in _entries(config | {"compile_config": None}):
        kind, module = entry["class_name"], entry.get("module") or "__main__"
        if kind == "__lambda__":
            return (
                "The model holds a Lambda, and a run never brings code with it. Use `keras.ops` "
                "directly, or a layer class."
            )
        name = str(entry["config"] if kind == "function" else entry.get("registered_name") or "")
        is_own = name and (">" in name or module.split(".")[0] not in _KERAS_PACKAGES)
        if is_own and name != "Functional" and keras.saving.get_registered_object(name) is None:
            where = (
                "the code that defines it" if module in ("__main__", "builtins") else f"`{module}`"
            )
            step = "" if ">" in name else f"Mark it with `{_REGISTER}`, and save the model again. "
            return (
                f"The model uses `{name.rpartition('>')[2]}`, which is not part of Keras. {step}"
                f"Import {where} before loading the run; on the command line, with `import_module`."
            )
    return None


def _entries(config: Any) -> Iterator[dict[str, Any]]:
    """Every serialised object inside a config."""
    if isinstance(config, dict):
        if "class_name" in config and "config" in config:
            yield config
        config = list(config.values())
    for each in config if isinstance(config, list | tuple) else ():
        yield from _entries(each)
