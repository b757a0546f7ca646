"""The run folder's files."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import keras

import keras_vqa.layers  # noqa: F401  Registers the classes that a saved model names.
from keras_vqa.errors import InputError, check_format_version, listing
from keras_vqa.features import EncoderId
from keras_vqa.files import PathLike, locked, replacing, write_json
from keras_vqa.scoring.results import write_csv
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunDescription:
    """All that a run is, apart from its weights. `data` is the training data's fingerprint."""

    settings: Settings
    vocabulary: Vocabulary
    encoder: EncoderId
    feature_width: int
    data: str


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.model, self.checkpoint = self.path / "model.keras", self.path / "checkpoint.npz"
        self._description, self._history = self.path / "run.json", self.path / "history.csv"
        self._scores = self.path / "scores.json"

    def read_description(self) -> RunDescription:
        if not self._description.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        try:
            run = json.loads(self._description.read_bytes())
            check_format_version(run["format_version"], FORMAT_VERSION, self.path)
            words, answers = (json.loads(file.read_bytes()) for file in self._vocabularies())
            return RunDescription(
                Settings().override(run["settings"]),
                Vocabulary(words, answers, run["scorer"]),
                EncoderId(**run["encoder"]),
                run["feature_width"],
                run["data"],
            )
        except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"The run folder {self.path} is damaged: {error!r}") from None

    def write_description(self, run: RunDescription) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            "settings": run.settings.flat(),
            "scorer": run.vocabulary.scorer,
            "encoder": asdict(run.encoder),
            "feature_width": run.feature_width,
            "data": run.data,
        }
        write_json(self._description, content)
        lists = (run.vocabulary.words, run.vocabulary.answers)
        for file, names in zip(self._vocabularies(), lists, strict=True):
            write_json(file, names, indent=0)

    def _vocabularies(self) -> tuple[Path, Path]:
        return self.path / "words.json", self.path / "answers.json"

    def read_model(self) -> keras.Model:
        if not self.model.exists():
            raise InputError(f"{self.path} has no model: its first epoch has not finished.")
        try:
            return keras.saving.load_model(self.model, compile=False, safe_mode=True)
        except (ValueError, TypeError, OSError, KeyError) as error:
            raise InputError(f"{self.model} cannot be loaded: {str(error)[:300]}") from error

    def write_model(self, model: keras.Model) -> None:
        with replacing(self.model) as temporary:
            model.save(temporary)

    def read_history(self) -> list[dict[str, float]]:
        with self._history.open(encoding="utf-8-sig", newline="") as file:
            return [
                {name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)
            ]

    def write_history(self, history: list[dict[str, Any]]) -> None:
        names = list(history[0])
        rows = ([f"{row[name]:.6g}" for name in names] for row in history)
        write_csv(self._history, names, rows, encoding="utf-8")

    def read_scores(self) -> dict[str, Any]:
        return json.loads(self._scores.read_bytes())

    def write_scores(self, scores: dict[str, Any]) -> None:
        write_json(self._scores, scores)

    def check_usable(self) -> None:
        """Refuse a path that holds something other than a run."""
        if not self.path.exists() or self._description.exists():
            return
        if self.path.is_file() or any(not p.name.startswith(".") for p in self.path.iterdir()):
            raise InputError(f"{self.path} holds other files. Choose a new or empty folder.")

    @contextmanager
    def claimed(self, run: RunDescription) -> Iterator[None]:
        """Hold the folder for training `run`, which it must be empty of or hold already."""
        self.check_usable()
        with locked(self.path, f"Another process is training in {self.path}."):
            if self.model.exists():
                run = self._continuation(run)
            self.write_description(run)
            yield

    def _continuation(self, run: RunDescription) -> RunDescription:
        earlier = self.read_description()
        old, new = earlier.settings.flat(), run.settings.flat()
        changes = [f"{key}={old[key]}" for key in new if old[key] != new[key] and key != "epochs"]
        cure = "Choose another --out; --init-from can start from this run."
        old_data, new_data = ((x.data, vars(x.vocabulary)) for x in (earlier, run))
        if changes or old_data != new_data:
            what = f"other settings ({listing(changes)})" if changes else "other data"
            raise InputError(f"{self.path} holds a run with {what}. {cure}")
        finished = len(self.read_history()) if self._history.exists() else 0
        if finished > 1 and not self.checkpoint.exists():
            raise InputError(f"{self.path} has a model but no checkpoint to go on from. {cure}")
        epochs = max(finished, run.settings.epochs)
        return replace(run, settings=run.settings.override({"epochs": epochs}))
