"""A command replaces only what the same kind of command wrote, and says so before its work."""

import errno
import json
import os
import shutil
from pathlib import Path

import keras
import pytest
from typer.testing import CliRunner

import keras_vqa
from keras_vqa import InputError
from keras_vqa.cli import app
from keras_vqa.demo import demo
from keras_vqa.files import write_json
from keras_vqa.outputs import check_output
from keras_vqa.scoring import Candidate
from keras_vqa.training import ablation, prepare, tuning
from tests.support import simple_model

needs_tensorflow = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="exports")

INPUT, OWN, FOREIGN = "is one of the inputs", "a run's own files", "pass `overwrite=True`"
DATA = "--features imported.h5"


def contents(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def own_run(shapes, tmp_path_factory):
    """An untrained model of a user's own."""
    given = shapes / "questions.csv"
    preprocessor = keras_vqa.Preprocessor.from_questions(given, features=shapes / "features.h5")
    folder = tmp_path_factory.mktemp("own")
    return keras_vqa.load(keras_vqa.save(folder, simple_model(preprocessor), preprocessor))


@pytest.fixture
def desk(tmp_path, monkeypatch, shapes, own_run):
    """The current folder of a careless user."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(own_run.folder.path, "run")
    shutil.copy(shapes / "features.h5", "imported.h5")
    for name in ("q.csv", "other.csv", "table.csv"):
        shutil.copy(shapes / "questions.csv", name)
    for name in ("p.png", "site/assets/photo.png", "photos/photo0.png", "mine/picture.png"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(shapes / "photos" / "photo0.png", name)
    for name in ("mine/run.json", "mine/best.json", "mine/page.html"):
        Path(name).write_text('{"epochs": 3, "seed": 1}')
    Path("link.csv").symlink_to("q.csv")
    before = contents()
    yield
    assert contents() == before


def study(out, **options):
    settings = keras_vqa.preset("small")
    data = prepare("table.csv", settings, features="imported.h5")
    return ablation.ablate(data, settings, out, {"baseline": {}}, **options)


def search(out, **options):
    settings = keras_vqa.preset("small")
    return tuning.tune(prepare("q.csv", settings, features="imported.h5"), settings, out, **options)


def predict(out, **options):
    questions = keras_vqa.read_questions("q.csv")
    keras_vqa.write_results(out, questions, [[Candidate("a", 1)]] * len(questions), **options)


def picture(out, **options):
    answers = [Candidate("a", 1)]
    keras_vqa.Answer("What?", answers, [], "p.png", None, None, None).save_picture(out, **options)


def report(out, **options):
    keras_vqa.report("run", "q.csv", out, features="imported.h5", **options)


COMMANDS = {
    "export": ("export run --out", lambda out, **o: keras_vqa.export("run", out, **o)),
    "report": (f"report run q.csv {DATA} --out", report),
    "ask": ("ask run p.png What? --picture", picture),
    "predict": (f"predict run q.csv {DATA} --out", predict),
    "ablate": (f"ablate table.csv {DATA} --vary epochs=1,2 --out", study),
    "tune": (f"tune q.csv {DATA} --out", search),
    "train": (
        f"train q.csv {DATA} --out",
        lambda out, **o: keras_vqa.train("q.csv", features="imported.h5", out=out, **o),
    ),
    "demo": ("demo --out", demo),
    "extract": ("extract photos --out", lambda out, **o: keras_vqa.extract("photos", out, **o)),
    "import-features": (
        "import-features imported.h5 --out",
        lambda out, **o: keras_vqa.import_features("imported.h5", out, **o),
    ),
}


@pytest.mark.parametrize(
    ("command", "out", "message"),
    [
        ("export", "site", FOREIGN),
        ("export", ".", FOREIGN),
        ("export", "q.csv", "is a file"),
        ("export", "q.csv/model", "q.csv is not a folder"),
        ("report", "q.csv", INPUT),
        ("report", "run/model.keras", OWN),
        ("report", "mine/page.html", FOREIGN),
        ("report", "mine", "is a folder"),
        ("ask", "p.png", INPUT),
        ("ask", "mine/picture.png", FOREIGN),
        ("ask", "name", "must end in .png"),
        ("predict", "run/answers.json", OWN),
        ("predict", "other.csv", FOREIGN),
        ("predict", "link.csv", INPUT),
        ("predict", os.devnull, "is a device"),
        ("ablate", ".", INPUT),
        ("tune", "mine", FOREIGN),
        ("train", "mine", FOREIGN),
        ("demo", "mine", FOREIGN),
        ("extract", "imported.h5", "is a store of imported features"),
        ("extract", "photos/photo0.png", INPUT),
        ("import-features", "imported.h5", INPUT),
        ("import-features", "other.csv", FOREIGN),
    ],
)
def test_nothing_is_destroyed_and_no_work_starts(desk, monkeypatch, command, out, message):
    if command == "export" and keras.backend.backend() != "tensorflow":
        pytest.skip("exports")
    words, function = COMMANDS[command]
    monkeypatch.setattr("keras_vqa.cli.options.start_keras", lambda *_: pytest.fail("Too late"))
    can_be_forced = message == FOREIGN or "store" in message
    for overwrite in (False,) if can_be_forced else (False, True):
        arguments = [*words.split(), out, *["--overwrite"] * overwrite]
        with pytest.raises(InputError, match=message):
            CliRunner().invoke(app, arguments, catch_exceptions=False)
        with pytest.raises(InputError, match=message):
            function(out, overwrite=overwrite)


@pytest.mark.parametrize("name", ["r.csv", "r.json"])
def test_predictions_replace_predictions_until_someone_corrects_them(shapes, tmp_path, name):
    questions, out = keras_vqa.read_questions(shapes / "questions.csv"), tmp_path / name

    def write(answer, **options):
        rankings = [[Candidate(answer, 0.75)]] * len(questions)
        keras_vqa.write_results(out, questions, rankings, **options)

    write("first")
    write("second")
    saved_again = out.read_bytes().replace(b"0.7500", b"0.75").replace(b"}, {", b"},\n{")
    out.write_bytes(saved_again.replace(b"second", b"corrected", 1))
    with pytest.raises(InputError, match=FOREIGN):
        write("third")
    write("third", overwrite=True)
    assert b"corrected" not in out.read_bytes()


def test_a_read_only_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # No permission stops root.
    with pytest.raises(InputError, match=f"{tmp_path.name} is read-only"):
        check_output(tmp_path / "new" / "run", "run")


def test_a_file_that_another_program_holds_is_kept_and_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")  # As Windows does.

    write_json(tmp_path / "table.json", "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(PermissionError, match=r"Excel has it open, close it.*table\.json"):
        write_json(tmp_path / "table.json", "new")
    assert list(map(json.loads, contents(tmp_path).values())) == ["old"]


def test_a_report_replaces_a_report_through_a_link(own_run, shapes, tmp_path):
    real, link = tmp_path / "real.html", tmp_path / "link.html"
    real.write_text("Mine")
    link.symlink_to(real)
    given = own_run, shapes / "questions.csv", link
    keras_vqa.report(*given, features=shapes / "features.h5", overwrite=True)
    assert link.is_symlink()
    assert check_output(link, "report") == real
    # This run has neither a history nor attention.
    assert "<h2>Training" not in real.read_text()
    assert "<h2>Confidently wrong" in real.read_text()


@needs_tensorflow
def test_an_export_replaces_only_a_saved_models_files(own_run, tmp_path, monkeypatch):
    import tensorflow as tf

    site, link = tmp_path / "site", tmp_path / "link"
    (site / "assets").mkdir(parents=True)
    (site / "assets" / "photo.jpg").write_text("Mine")
    link.symlink_to(site)
    keras_vqa.export(own_run, link, top=1, overwrite=True)
    first = contents(site)
    monkeypatch.chdir(site)
    keras_vqa.export(own_run, ".", top=2)  # Now it is an export, and needs no `overwrite`.
    second = contents(site)
    assert link.is_symlink()
    assert second.keys() == first.keys()
    assert second[site / "assets" / "photo.jpg"] == b"Mine"
    reply = tf.saved_model.load(".").signatures["features"].structured_outputs
    assert reply["answers"].shape[1] == 2

    def fill_disk(module, folder, signatures):
        Path(folder).mkdir()
        raise tf.errors.ResourceExhaustedError(None, None, f"{folder}; No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", fill_disk)
    with pytest.raises(OSError, match=r"^.*The disk is full.*link'$"):
        keras_vqa.export(own_run, link)
    assert contents(site) == second
    assert sorted(os.listdir()) == ["assets", "fingerprint.pb", "saved_model.pb", "variables"]  # noqa: PTH208
