"""A folder of photos in, a feature store out."""

from collections.abc import Mapping
from pathlib import Path

from keras_vqa.backbones.readers import named_backbone
from keras_vqa.console import note
from keras_vqa.features.patched import open_photos
from keras_vqa.features.store import FeatureStore
from keras_vqa.features.writing import building_store, write_images
from keras_vqa.files import PathLike
from keras_vqa.outputs import check_output
from keras_vqa.photos import PhotoFolders
from keras_vqa.photos.index import spellings
from keras_vqa.settings import BackboneSettings


def extract(
    folder: PathLike | Mapping[str, Path],
    out: PathLike,
    backbone: BackboneSettings | None = None,
    *,
    overwrite: bool = False,
) -> FeatureStore:
    """Encode every photo under `folder` into a feature store. It continues if interrupted.

    Photos that are in the feature cache are not encoded again. Other files are listed in a note.

    Args:
        folder: Searched with its subfolders. Or each image id's file, as in `QuestionSet.photos`.
        backbone: The `small` preset's, if none is given.
        overwrite: Replace `out` even if it is not a store of extracted features.

    ```python
    store = keras_vqa.extract("photos", "features.h5")
    store["kitchen/0001.jpg"].regions
    ```
    """
    inputs = list(folder.values()) if isinstance(folder, Mapping) else [folder]
    target = check_output(out, "extracted-store", inputs=inputs, overwrite=overwrite)
    encoder = named_backbone(backbone or BackboneSettings())
    photos = PhotoFolders(folder)
    if photos.others:
        count = len(photos.others)
        note(f"Leaving out {count:,} file(s) that are not photos: {photos.describe_others()}")
    names = list(folder) if isinstance(folder, Mapping) else photos.index.names
    with building_store(target) as store:
        features = open_photos(photos, encoder, names, cache=store.parent)
        write_images(
            store,
            ((name, features[name]) for name in names),
            features.encoder,
            photo_folders=[] if isinstance(folder, Mapping) else spellings(folder),
            key_of=features.content_key,
        )
    return FeatureStore(out)
