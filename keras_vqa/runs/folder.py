"""The run folder's files. docs/formats.md describes them."""

import csv
import json
import zipfile
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vqa.errors import InputError, check_format_version
from keras_vqa.features import EncoderId
from keras_vqa.files import PathLike, replacing, write_json
from keras_vqa.outputs import is_run
from keras_vqa.preprocessing import Preprocessor, TrainingRecord
from keras_vqa.runs import format_1
from keras_vqa.runs.model_file import load_model
from keras_vqa.runs.privacy import PRIVATE_FILE, set_private_aside, with_private
from keras_vqa.scoring.results import write_csv
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary

FORMAT_VERSION = 3

_PLAIN_FIELDS = ("feature_width", "detector", "sizes", "examples")  # A preprocessor's, as JSON.

History = list[dict[str, Any]]

# What reading a damaged JSON, NumPy or Keras file can raise.
DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile)


@dataclass(frozen=True)
class RunDescription:
    """All that a run is, apart from its weights.

    Attributes:
        data: The training data's fingerprint; None for a model that `save` wrote.
        temperature: Divides the logits, so that a confidence is about the chance of being right.
        blend: The factors of `keras_vqa.answering.ranking.Blend`.
        format_version: Of the folder that it was read from.
    """

    preprocessor: Preprocessor
    data: str | None
    temperature: float = 1.0
    blend: tuple[float, float] = (1.0, 1.0)
    format_version: int = FORMAT_VERSION


class RunFolder:
    """Reads and writes each file of a run, whole or not at all."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.model, self.checkpoint = self.path / "model.keras", self.path / "checkpoint.npz"
        self.history, self.scores = self.path / "history.csv", self.path / "scores.json"
        self._description, self._record = self.path / "run.json", self.path / "trained_on.npz"
        self._vocabularies = self.path / "words.json", self.path / "answers.json"

    def read_description(self) -> RunDescription:
        if not self._description.exists():
            cure = (
                " `keras_vqa.save` makes one from a model." if self.path.suffix == ".keras" else ""
            )
            raise InputError(f"{self.path} is not a run folder: it has no run.json.{cure}")
        file = self._description
        try:
            run = json.loads(file.read_bytes())
            check_format_version(run["format_version"], FORMAT_VERSION, self.path)
            if run["format_version"] == 1:
                run = format_1.upgraded(run)
            file = self.path / PRIVATE_FILE
            run, file = with_private(run, self.path), self._description
            settings, encoder = (
                Settings().override(run["settings"]),
                EncoderId.from_json(run["encoder"]),
            )
            scorer, plain = run["scorer"], {name: run[name] for name in _PLAIN_FIELDS}
            known, new = run["blend"] if run["format_version"] > 2 else RunDescription.blend
            details = run["data"], run["temperature"], (known, new), run["format_version"]
            names = []
            for file in self._vocabularies:
                names.append(json.loads(file.read_bytes()))
            vocabulary = Vocabulary(names[0], names[1], scorer, settings.words.symbols)
            file, record = self._record, None
            if file.exists():
                with file.open("rb") as stream:
                    record = TrainingRecord(**np.load(stream))
        except InputError:
            raise
        except DAMAGE as error:
            raise damaged(file, error) from None
        return RunDescription(
            Preprocessor(settings, vocabulary, encoder, record=record, **plain), *details
        )

    def write_description(self, run: RunDescription) -> None:
        preprocessor, vocabulary = run.preprocessor, run.preprocessor.vocabulary
        content = {
            "format_version": FORMAT_VERSION,
            "settings": preprocessor.settings.flat(),
            "scorer": vocabulary.scorer,
            "encoder": preprocessor.encoder.to_json(),
            **{name: getattr(preprocessor, name) for name in _PLAIN_FIELDS},
            "data": run.data,
            "temperature": run.temperature,
            "blend": run.blend,
        }
        write_json(self._description, set_private_aside(content, self.path))
        for file, names in zip(
            self._vocabularies, (vocabulary.words, vocabulary.answers), strict=True
        ):
            write_json(file, names, indent=0)
        if preprocessor.record is None:
            self._record.unlink(missing_ok=True)
        else:
            with replacing(self._record) as temporary:
                np.savez(temporary, **vars(preprocessor.record))

    def read_model(self, run: RunDescription) -> keras.Model:
        """The kept model, which returns a dict of `logits` and whatever attention it has."""
        if not self.model.exists():
            if not self.checkpoint.exists():
                raise InputError(f"{self.path} has no model: its first epoch has not finished.")
            raise damaged(self.model, FileNotFoundError("it is missing"))
        try:
            if run.format_version == 1:
                return format_1.load_model(self.model, run.preprocessor)
            return load_model(self.model)
        except InputError:
            raise
        except DAMAGE as error:
            raise damaged(self.model, error) from error

    def write_model(self, model: keras.Model) -> None:
        with replacing(self.model) as temporary:
            model.save(temporary)

    def read_history(self) -> History:
        """A row for each epoch; none for a model that was saved without any."""
        if not self.history.exists():
            return []
        try:
            with self.history.open(encoding="utf-8-sig", newline="") as file:
                rows = csv.DictReader(file)
                return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]
        except DAMAGE as error:
            raise damaged(self.history, error, "Delete it, or train again to rewrite it.") from None

    def write_history(self, history: History) -> None:
        names = list(dict.fromkeys(name for row in history for name in row))
        rows = ([f"{row[name]:.6g}" if name in row else "" for name in names] for row in history)
        write_csv(self.history, names, rows, encoding="utf-8")

    def read_scores(self) -> dict[str, Any]:
        return json.loads(self.scores.read_bytes())

    def write_scores(self, scores: dict[str, Any]) -> None:
        write_json(self.scores, scores)

    def earlier_run(self) -> RunDescription | None:
        """The run that the folder holds, if it has got as far as any weights."""
        has_weights = self.model.exists() or self.checkpoint.exists()
        return self.read_description() if has_weights and is_run(self.path) else None

    def clear(self, keep_model: bool = False) -> None:
        """Remove what an earlier run or a stranger left under the names of a run's results."""
        for file in (
            self.checkpoint,
            self.history,
            self.scores,
            *([] if keep_model else [self.model]),
        ):
            file.unlink(missing_ok=True)


def damaged(file: Path, error: Exception, cure: str | None = None) -> InputError:
    """The error for a run's file that cannot be read."""
    reason = str(error)[:200] or type(error).__name__
    if isinstance(error, KeyError):
        reason = f"it lacks {reason}"
    cure = cure or "Restore it from a copy, or train again into a new folder."
    return InputError(f"{file} is damaged ({reason}). {cure}")


def history_row(epoch: int, logs: dict[str, Any]) -> dict[str, Any]:
    """The numbers among Keras's logs, with epochs counted from 1 and accuracies in percent."""
    numbers = {name: float(x) for name, x in logs.items() if isinstance(x, Real)}
    return {"epoch": epoch + 1} | {
        name: 100 * x if name.endswith("accuracy") else x for name, x in numbers.items()
    }
