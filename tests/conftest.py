import gc
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from keras_vqa.allocator import collect_seldom
from tests import support, tiny_blip

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# The models are tiny, so nearly all their time would go into optimising machine code.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
# Each worker has a core, and more threads would spend it on waiting for each other.
for variable in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
collect_seldom()


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _training_without_xla():
    """Compiling is most of a tiny run's time. test_every_preset.py compiles some presets,
    and child processes compile as a user's do."""
    from keras_vqa.training.devices import Devices

    Devices.jit_compile = os.environ.get("KERAS_BACKEND") == "jax"


@pytest.fixture(autouse=True)
def _short_collections():
    """TensorFlow keeps millions of objects, which each later collection would search again."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("KERAS_VQA_DATA", support.ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("DAQUAR, VQA and VQA-RAD are not here: set KERAS_VQA_DATA")
    return folder


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Makes a folder once, for all the test processes."""
    import filelock

    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, fill):
        with filelock.FileLock(base / f"{name}.lock"):
            if not (base / f"{name}.done").exists():
                (base / name).mkdir(exist_ok=True)
                fill(base / name)
                (base / f"{name}.done").touch()
        return base / name

    return make


@pytest.fixture(scope="session")
def shapes(once):
    """A folder with photos/, questions.csv, choices.csv and features.h5."""
    return once("shapes", support.write_shapes)


@pytest.fixture(scope="session")
def encoder_folder(once):
    return once("encoder", support.write_tiny_encoder)


@pytest.fixture(scope="session")
def photo_run(once, shapes, encoder_folder):
    """A run trained on photos."""
    import keras_vqa

    def train(folder):
        changes = {
            "backbone.name": str(encoder_folder),
            "backbone.resolution": 64,
            "epochs": 30,
            "model.scaling": "standard",
        }
        changes = support.tiny("small") | changes | {"validation_share": 0.2}
        keras_vqa.train(
            shapes / "questions.csv", images=shapes / "photos", out=folder, settings=changes
        )

    return keras_vqa.load(once("photo-run", train))


@pytest.fixture(scope="session")
def blip_folder(once):
    return once("blip", tiny_blip.write_tiny_blip)


@pytest.fixture(scope="session")
def blip_run(once, shapes, blip_folder):
    """A run that starts from a tiny BLIP, calibrated on two folds."""
    import keras_vqa

    def train(folder):
        changes = support.adapted(blip_folder) | {"epochs": 25, "folds": 2}
        keras_vqa.train(
            shapes / "questions.csv", images=shapes / "photos", out=folder, settings=changes
        )

    return keras_vqa.load(once("blip-run", train))


@pytest.fixture
def page():
    """A phone-sized page in headless Chromium, on which no script may fail or raise a dialog."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        opened, trouble = browser.new_page(viewport={"width": 360, "height": 720}), []
        opened.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        opened.on("pageerror", lambda error: trouble.append(error))
        yield opened
        browser.close()
    assert trouble == []
