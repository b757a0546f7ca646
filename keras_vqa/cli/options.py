"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from keras_vqa.errors import InputError
from keras_vqa.settings import parse_assignments

if TYPE_CHECKING:
    from keras_vqa.questions import QuestionSet


def _files(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text)


RunPath = Annotated[Path, Argument(metavar="RUN", help="A folder that `train` made.")]
Data = Annotated[
    list[Path], Argument(metavar="QUESTIONS...", help="Tables or a benchmark's files.")
]
Annotations = Annotated[
    list[Path] | None, _files("--annotations", "FILE", "VQA annotations; Visual Genome image data.")
]
Split = Annotated[str | None, Option(metavar="NAME", help="A split of the file, or train+val.")]
Columns = Annotated[
    list[str] | None, _files("--column", "ROLE=NAME", "A table's column, as in question=Prompt.")
]
Images = Annotated[list[Path] | None, _files("--images", "DIR", "A folder of photos.")]
Features = Annotated[list[Path] | None, _files("--features", "FILE.h5", "A feature store.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

Preset = Annotated[str | None, Option(metavar="NAME", help="See `presets`.")]
Val = Annotated[Path | None, Option(metavar="QUESTIONS", help="Questions to validate on.")]
ValAnnotations = Annotated[Path | None, Option(metavar="FILE", help="Their VQA annotations.")]
Glove = Annotated[Path | None, Option(metavar="FILE", help="Word vectors to start from.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Replaces the preset's number.")]
Seed = Annotated[int | None, Option(metavar="N", help="Fixes weights, masks and order.")]
Set = Annotated[list[str] | None, _files("--set", "KEY=VALUE", "Changes one setting.")]
SettingsFile = Annotated[
    Path | None, _files("--settings", "FILE.json", "Changes many, as `tune` writes them.")
]
Vary = Annotated[
    list[str] | None, _files("--vary", "KEY=A,B,C", "Values to try; for `tune` also LOW..HIGH.")
]


def read(
    paths: Any, annotations: Any, split: str | None, columns: list[str] | None
) -> "QuestionSet":
    from keras_vqa.questions import read_questions

    return read_questions(paths, annotations, split, parse_assignments(columns or (), "--column"))


def changes(file: Path | None, assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Changes to a preset: a file's, then `--set`, then the flags that were given."""
    from keras_vqa.questions.documents import read_json

    saved = read_json(file) if file else {}
    if not isinstance(saved, dict):
        raise InputError(f'{file} must be a JSON object, such as {{"dropout.rate": 0.3}}.')
    given = {name: value for name, value in flags.items() if value is not None}
    return saved | parse_assignments(assignments or ()) | given
