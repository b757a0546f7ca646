"""The command line. Each command reads its files, calls the library and prints what came of it."""

import io
import sys
import warnings

import typer

from keras_vqa.allocator import tune_process
from keras_vqa.cli import answering, exporting, features, searching, training
from keras_vqa.cli.flags import flag_wording
from keras_vqa.cli.interrupts import stop_on_ctrl_c
from keras_vqa.console import note, reword_notes
from keras_vqa.errors import InputError, describe
from keras_vqa.startup import configure_libraries, is_debugging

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
    searching.tune,
    searching.ablate,
    answering.report,
    exporting.export,
    answering.serve,
    training.presets,
):
    app.command()(command)


def main() -> None:
    """Run the command that `sys.argv` names. From here on the process is ours to tune."""
    tune_process()
    configure_libraries()
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # We have our own limit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a console without Unicode.
    name, group = "".join(sys.argv[1:2]), typer.main.get_group(app)
    stop_on_ctrl_c(resumable=name in _RESUMABLE)
    if name in group.commands:
        reword_notes(flag_wording(group.commands[name].params))
    try:
        group(prog_name="keras-vqa")
    except (InputError, OSError) as error:
        if is_debugging():
            raise
        note(f"Error: {describe(error)}")
        sys.exit(1)
