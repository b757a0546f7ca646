"""The command line. It only parses and prints; each command imports what it needs when run."""

import faulthandler
import io
import logging
import os
import sys
from pathlib import Path

import typer

from keras_vqa.allocator import tune_process
from keras_vqa.cli import answering, features, training
from keras_vqa.cli.interrupts import stop_on_ctrl_c
from keras_vqa.cli.restarting import Restarter
from keras_vqa.console import note
from keras_vqa.errors import InputError

__all__ = ["app", "main"]

_RESUMABLE = {"demo", "extract", "import-features", "train", "tune", "ablate"}

app = typer.Typer(
    help="Train, study and ship visual question answering models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.demo,
    features.extract,
    features.import_features,
    training.train,
    answering.evaluate,
    answering.predict,
    answering.score,
    answering.ask,
    training.tune,
    training.ablate,
    answering.report,
    answering.export,
    answering.serve,
    training.presets,
):
    app.command()(command)


def main() -> None:
    debugging = bool(os.environ.get("KERAS_VQA_DEBUG"))
    tune_process()
    if sys.argv[1:2] != ["tune"]:  # Keras and NLTK import it if they can, which takes a second.
        sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a console without Unicode.
    restarter = Restarter()
    if not debugging:
        _silence_libraries()
    stop_on_ctrl_c(resumable=bool(_RESUMABLE.intersection(sys.argv[1:2])))
    try:
        app(prog_name="keras-vqa", obj=restarter)
    except (InputError, OSError) as error:
        if debugging:
            raise
        note(f"Error: {error}")
        sys.exit(1)


def _silence_libraries() -> None:
    """Drop native start-up messages, some of which no setting turns off. Python's stay."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    faulthandler.enable(sys.stderr)  # A native crash must still show.
    for name in ("tensorflow", "absl"):
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.ERROR)
