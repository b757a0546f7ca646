"""The command that writes a run in a form that needs nothing of this package."""

from pathlib import Path
from typing import Annotated

from typer import Option

import keras_vqa
from keras_vqa.cli import options as o
from keras_vqa.exporting.formats import RUNTIMES, SAVED_MODEL, check_export
from keras_vqa.startup import quiet_startup


def export(
    run: o.RunPath,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    format: Annotated[
        str, Option(metavar="NAME", help=f"{SAVED_MODEL}, {' or '.join(RUNTIMES)}.")
    ] = SAVED_MODEL,
    int8: Annotated[bool, Option("--int8", help="Quantise what --val shows to be safe.")] = False,
    val: o.Val = None,
    val_annotations: o.ValAnnotations = None,
    split: o.Split = None,
    column: o.Columns = None,
    images: o.Images = None,
    features: o.Features = None,
    regions: Annotated[
        int | None,
        Option(min=1, metavar="N", help="For litert, the most imported regions. [default: 100]"),
    ] = None,
    top: o.Top = 5,
    overwrite: o.Overwrite = False,
    import_module: o.Imports = None,
) -> None:
    """Write a model for TensorFlow alone, ONNX Runtime or LiteRT."""
    check_export(out, format, int8=int8, has_validation=val is not None, overwrite=overwrite)
    validation = o.read(val, val_annotations, split, column) if val else None
    o.start_keras(import_module)
    with quiet_startup():  # The converters print pages of their own.
        keras_vqa.export(
            run,
            out,
            top,
            format=format,
            int8=int8,
            validation=validation,
            images=images,
            features=features,
            regions=regions,
            overwrite=overwrite,
        )
    print(out)
