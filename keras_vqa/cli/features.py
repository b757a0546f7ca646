"""Commands that make a feature store."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import keras_vqa
from keras_vqa.cli import options as o
from keras_vqa.outputs import check_output
from keras_vqa.settings import preset as preset_settings

Store = Annotated[Path, Option(metavar="FILE.h5", help="The store to write.")]


def extract(
    folder: Annotated[Path, Argument(metavar="DIR", help="Photos, in any subfolders.")],
    out: Store,
    backbone: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="resnet18/50/101/152, dinov2-small/base/large, siglip-base, siglip2-base, "
            "blip-vqa-base, a keras-hub preset or a folder.",
        ),
    ] = None,
    resolution: Annotated[int | None, Option(metavar="N", help="Pixels a side.")] = None,
    grid: Annotated[int | None, Option(metavar="N", help="Regions a side; 0 keeps all.")] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="Gives what is not set above. [default: small]")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Encode a folder of photos into a feature store."""
    given = {"backbone.name": backbone, "backbone.resolution": resolution, "backbone.grid": grid}
    preset = preset or ("default" if backbone == preset_settings().backbone.name else "small")
    settings = preset_settings(preset).override(o.changes(None, None, **given))
    check_output(out, "extracted-store", inputs=[folder], overwrite=overwrite)
    o.start_keras()
    o.warn_of_unused_gpu()
    _summarize(keras_vqa.extract(folder, out, settings.backbone, overwrite=overwrite), out)


def import_features(
    sources: Annotated[
        list[Path], Argument(metavar="SOURCE...", help="TSV, HDF5, .npz or .npy files, or folders.")
    ],
    out: Store,
    name: Annotated[
        str | None, Option(help="Tells these features from others of their shape.")
    ] = None,
    width: Annotated[
        int | None, Option(metavar="N", help="Settles an array's orientation.")
    ] = None,
    skip_damaged: Annotated[
        bool, Option("--skip-damaged", help="List and leave out bad rows.")
    ] = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Convert other projects' feature files into a feature store."""
    store = keras_vqa.import_features(
        sources, out, name=name, width=width, skip_damaged=skip_damaged, overwrite=overwrite
    )
    _summarize(store, out)


def _summarize(store: Any, out: Path) -> None:
    print(f"{out}: {len(store):,} images, {store.width} wide, {store.encoder}")
