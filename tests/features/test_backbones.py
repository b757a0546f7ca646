import shutil

import numpy as np
import pytest

import keras_vqa
from keras_vqa import InputError
from keras_vqa.backbones.images import ImageBackbone
from keras_vqa.features import EncoderId
from keras_vqa.photos import photo_pixels
from keras_vqa.settings import BackboneSettings
from tests.support import close


def test_extract_stores_the_backbones_grid_with_its_boxes(shapes, encoder_folder, tmp_path):
    import keras_hub

    (tmp_path / "photos" / "inner").mkdir(parents=True)
    shutil.copy(shapes / "photos" / "photo5.png", tmp_path / "photos" / "inner" / "A.PNG")
    for stray in (".DS_Store", "._A.png", "notes.txt"):
        (tmp_path / "photos" / stray).write_text("no")
    store = keras_vqa.extract(
        tmp_path / "photos", tmp_path / "f.h5", BackboneSettings(str(encoder_folder), 64, 2)
    )
    assert store.index.names == ["inner/A.PNG"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.h5", "photos"]
    pixels = photo_pixels(shapes / "photos" / "photo5.png", 64)[None] / 64 - 1
    cells = np.asarray(keras_hub.models.Backbone.from_preset(str(encoder_folder))(pixels))[0]
    close(store["A"].regions, cells.reshape(2, 4, 2, 4, -1).mean(axis=(1, 3)).reshape(4, -1), 2e-3)
    close(store["A"].pooled, cells.mean(axis=(0, 1)), 2e-3)
    assert store["A"].boxes[1].tolist() == [0.5, 0, 1, 0.5]


def test_a_local_backbone_is_known_by_its_content(encoder_folder, tmp_path):
    copy = shutil.copytree(encoder_folder, tmp_path / "copy")
    original, moved = (
        EncoderId.of_backbone(str(folder), 64, 2) for folder in (encoder_folder, copy)
    )
    assert original == moved
    (copy / "image_converter.json").write_text("{}")
    with pytest.raises(InputError, match="has changed"):
        ImageBackbone(moved)


@pytest.mark.download
def test_a_named_backbone_loads_from_the_hub(shapes):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("facebook/dinov2-small", "config.json")
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    pixels = np.stack([photo_pixels(shapes / "photos" / f"photo{n}.png", 56) for n in (0, 16, 14)])
    red, red_again, blue = ImageBackbone(EncoderId.of_backbone("dinov2-small", 56, 2))(pixels)
    assert red.regions.shape == (4, 384)
    distances = [
        np.linalg.norm((red.regions - x.regions).astype("float32")) for x in (red_again, blue)
    ]
    assert distances[0] < 0.7 * distances[1]
