"""The command that writes a run in a form that needs nothing of this package."""

from pathlib import Path
from typing import Annotated

from typer import Option

import keras_vqa
from keras_vqa.cli import options as o
from keras_vqa.outputs import check_output


def export(
    run: o.RunPath,
    out: Annotated[Path, Option(metavar="DIR", help="The SavedModel to write.")],
    top: o.Top = 5,
    overwrite: o.Overwrite = False,
    import_module: o.Imports = None,
) -> None:
    """Write a SavedModel that needs TensorFlow alone."""
    check_output(out, "export", overwrite=overwrite)
    o.start_keras(import_module)
    print(keras_vqa.export(run, out, top, overwrite=overwrite))
