"""Arguments that several commands share."""

import importlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from keras_vqa.allocator import collection_paused
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.settings import Settings, parse_assignments
from keras_vqa.startup import quiet_startup

if TYPE_CHECKING:
    from keras_vqa.questions import QuestionSet


def _files(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text)


RunPath = Annotated[Path, Argument(metavar="RUN", help="A run's folder, or hf://owner/name.")]
Folder = Annotated[Path, Option(metavar="DIR", help="The folder to write, or to go on in.")]
_DATA_HELP = "Tables, conversations, Parquet, a data set's folder, or a benchmark's files."
Data = Annotated[list[Path], Argument(metavar="QUESTIONS...", help=_DATA_HELP)]
OptionalData = Annotated[list[Path] | None, Argument(metavar="QUESTIONS...", help=_DATA_HELP)]
Annotations = Annotated[
    list[Path] | None, _files("--annotations", "FILE", "VQA annotations; Visual Genome image data.")
]
Split = Annotated[str | None, Option(metavar="NAME", help="A split of the file, or train+val.")]
Columns = Annotated[
    list[str] | None, _files("--column", "ROLE=NAME", "A table's column, as in question=Prompt.")
]
Images = Annotated[list[Path] | None, _files("--images", "DIR", "A folder of photos.")]
Features = Annotated[list[Path] | None, _files("--features", "FILE.h5", "A feature store.")]
Top = Annotated[int, Option(min=1, metavar="K", help="Answers for each question.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Imports = Annotated[
    list[str] | None, _files("--import", "MODULE", "Defines the layers of a model of your own.")
]
SkipMissing = Annotated[
    bool, Option("--skip-missing", help="Leave out questions whose photo is missing.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace an output that this command did not write.")
]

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


def start_keras(modules: list[str] | None = None) -> None:
    """Load the back end, which takes seconds. A command first checks what it can without.

    Args:
        modules: The user's, to import after it. They may be in the current folder.
    """
    with quiet_startup(), collection_paused():
        import keras  # noqa: F401
    for name in modules or ():
        sys.path.append(str(Path.cwd()))  # Last, so that nothing here stands in for a library.
        try:
            importlib.import_module(name.removesuffix(".py"))
        except ModuleNotFoundError as error:
            raise InputError(
                f"`import_module`: {error}. Name a module that is installed or in this folder."
            ) from None


def warn_of_unused_gpu() -> None:
    """TensorFlow's own warning of missing CUDA libraries is hidden with its other chatter."""
    from keras_vqa.training.devices import describe

    for line in describe(Settings()).splitlines()[1:]:
        note(line)


def read(
    paths: Any, annotations: Any, split: str | None, columns: list[str] | None
) -> "QuestionSet":
    """The questions that these options name."""
    from keras_vqa.questions import read_questions

    return read_questions(paths, annotations, split, parse_assignments(columns or (), "--column"))


def to_answer(
    questions: "QuestionSet", images: Any, features: Any, skip_missing: bool
) -> "QuestionSet":
    """The test or val split, if there are splits; if asked, only the questions with a photo."""
    from keras_vqa import features as sources
    from keras_vqa.questions.splits import default_split

    questions = default_split(questions, "test", "val")
    return sources.skip_missing(questions, images, features) if skip_missing else questions


def changes(file: Path | None, assignments: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Changes to a preset: a file's, then `--set`, then the flags that were given."""
    from keras_vqa.questions.documents import read_json

    saved = read_json(file) if file else {}
    if not isinstance(saved, dict):
        raise InputError(f'{file} must be a JSON object, such as {{"dropout.rate": 0.3}}.')
    given = {name: value for name, value in flags.items() if value is not None}
    return saved | parse_assignments(assignments or ()) | given
