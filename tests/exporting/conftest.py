import pytest

import keras_vqa
from tests.support import QUICK
from tests.tiny_blip import RESOLUTION, write_tiny_blip


@pytest.fixture(scope="session")
def pretrained_run(once, shapes, encoder_folder):
    def train(folder):
        changes = QUICK | {
            "backbone.name": str(once("blip", write_tiny_blip)),
            "backbone.resolution": RESOLUTION,
            "adapter.units": 8,
            "backbone.companion": "",
            "folds": 0,
            "validation_share": 0.2,
            "epochs": 3,
        }
        keras_vqa.train(
            shapes / "questions.csv", images=shapes / "photos", out=folder, settings=changes
        )

    return keras_vqa.load(once("pretrained-run", train), compiled=False)
