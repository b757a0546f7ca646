"""Visual question answering in Keras.

The names below are imported on first use, so that importing the package loads no back end.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_vqa.allocator import collection_paused

__version__ = "0.5.0"

_HOMES = {
    "Answer": "answering",
    "Batches": "batches",
    "FeatureStore": "features",
    "InputError": "errors",
    "Preprocessor": "preprocessing",
    "Run": "answering",
    "Settings": "settings",
    "Vocabulary": "text",
    "build_model": "models",
    "draft": "drafts",
    "export": "exporting",
    "extract": "features",
    "import_features": "features.importing",
    "load": "answering",
    "predict_together": "answering",
    "preset": "settings",
    "read_questions": "questions",
    "report": "reporting",
    "save": "runs",
    "score": "scoring",
    "skip_missing": "features",
    "train": "training",
    "tune_process": "allocator",
    "write_results": "scoring",
}
_SUBPACKAGES = ("features", "layers", "models", "questions", "text", "training")
__all__ = list(_HOMES)

# A checkout links to these two top-level folders. Without links, as on Windows, look beside it.
if not Path(__file__).with_name("layers").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from keras_vqa.allocator import tune_process as tune_process
    from keras_vqa.answering import Answer as Answer
    from keras_vqa.answering import Run as Run
    from keras_vqa.answering import load as load
    from keras_vqa.answering import predict_together as predict_together
    from keras_vqa.batches import Batches as Batches
    from keras_vqa.drafts import draft as draft
    from keras_vqa.errors import InputError as InputError
    from keras_vqa.exporting import export as export
    from keras_vqa.features import FeatureStore as FeatureStore
    from keras_vqa.features import extract as extract
    from keras_vqa.features import skip_missing as skip_missing
    from keras_vqa.features.importing import import_features as import_features
    from keras_vqa.models import build_model as build_model
    from keras_vqa.preprocessing import Preprocessor as Preprocessor
    from keras_vqa.questions import read_questions as read_questions
    from keras_vqa.reporting import report as report
    from keras_vqa.runs import save as save
    from keras_vqa.scoring import score as score
    from keras_vqa.scoring import write_results as write_results
    from keras_vqa.settings import Settings as Settings
    from keras_vqa.settings import preset as preset
    from keras_vqa.text import Vocabulary as Vocabulary
    from keras_vqa.training import train as train


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"keras_vqa.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'keras_vqa' has no attribute {name!r}")
    with collection_paused():
        return getattr(import_module(f"keras_vqa.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
