import json
import shutil
import signal
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from keras_vqa import InputError
from keras_vqa.cli import app
from keras_vqa.runs.folder import RunFolder
from tests.support import QUICK, ROOT, python


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_starting_loads_no_back_end():
    script = "import sys, keras_vqa.cli; keras_vqa.score\n"
    script += "print({'keras', 'tensorflow', 'jax'} & set(sys.modules))"
    assert python("-c", script).stdout.strip() == "set()"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nope.csv", "--images", "photos", "--out", "run"], "nope.csv cannot be read"),
        (["train", "nope.csv", "--out", "run", "--set", "epoch=3"], "Did you mean epochs"),
        (["train", "nope.csv", "--out", "."], "or pass --overwrite to write among them"),
        (["ask", "nowhere", "a.jpg", "What?"], "nowhere is not a run folder"),
    ],
)
def test_a_mistake_gets_one_line_and_no_start_up_noise(tmp_path, arguments, message):
    (tmp_path / "notes.txt").touch()
    result = python(
        "-m",
        "keras_vqa",
        *arguments,
        check=False,
        cwd=tmp_path,
        environment={"TF_CPP_MIN_LOG_LEVEL": "0"},
    )
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert message in result.stderr


def test_from_photos_to_a_scored_submission(shapes, encoder_folder, tmp_path):
    table, store, run = shapes / "questions.csv", tmp_path / "f.h5", tmp_path / "run"
    assert "32 images" in command(
        "extract",
        shapes / "photos",
        "--out",
        store,
        "--backbone",
        encoder_folder,
        "--resolution",
        64,
    )
    (tmp_path / "s.json").write_text(json.dumps(QUICK | {"model.scaling": "standard"}))
    command(
        "train",
        table,
        "--features",
        store,
        "--out",
        run,
        "--settings",
        tmp_path / "s.json",
        "--val",
        table,
        "--epochs",
        20,
        "--seed",
        3,
        "--set",
        "encoder.depth=1",
        "--tensorboard",
    )
    assert list(run.glob("tensorboard/validation/events*"))
    scores = json.loads(command("evaluate", run, table, "--images", shapes / "photos", "--json"))
    assert scores["accuracy"] == json.loads((run / "scores.json").read_text())["accuracy"] > 50
    assert scores.pop("trained_on") == {"questions": 96, "photos": 32}
    command("predict", run, table, "--features", store, "--out", tmp_path / "r.json", "--with", run)
    assert json.loads(command("score", tmp_path / "r.json", table, "--json")) == scores
    asked = command(
        "ask",
        run,
        shapes / "photos" / "photo1.png",
        "What colour is the square?",
        "--choice",
        "red",
        "--choice",
        "green",
        "--picture",
        tmp_path / "p.png",
        "--json",
    )
    assert [entry["answer"] for entry in json.loads(asked)["answers"]] == ["green", "red"]
    assert (json.loads(asked)["sure"], json.loads(asked)["warnings"]) == (True, [])
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(command("presets", "mcb", "--json"))["model.fusion_units"] == 16000


def test_missing_photos_are_left_out_only_when_asked(photo_run, shapes, tmp_path):
    shutil.copytree(shapes / "photos", tmp_path / "data")
    rows = "".join(f"photo{n}.png,What colour is the square?,red\n" for n in (0, 4, 99))
    (tmp_path / "data" / "metadata.csv").write_text("file_name,question,answer\n" + rows)
    given = photo_run.folder.path, tmp_path / "data"  # A folder brings its own photos.
    with pytest.raises(InputError, match=r"(?s)skip_missing.*photo99"):
        command("evaluate", *given)
    scores = json.loads(command("evaluate", *given, "--skip-missing", "--json"))
    assert (scores["questions"], scores["skipped"], scores["accuracy"]) == (2, 1, 100)
    assert "2 answers" in command("predict", *given, "--skip-missing", "--out", tmp_path / "r.csv")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tune --set=model.rank=3 --vary=seed=1,2", "`model.rank` would do nothing"),
        ("tune --vary=model.rank=2,3", "`model.rank` would do nothing"),
        ("tune --set=seed=1 --vary=seed=2,3", "--set seed would do nothing"),
        ("ablate --set=model.rank=3 --vary=epochs=1,2", "`model.rank` would do nothing"),
        ("ablate --set=epochs=3 --vary=epochs=1,2", "--set epochs would do nothing"),
        ("ablate --study=table1 --set=siamese.output=7", "nowhere is not a folder"),  # It acts.
    ],
)
def test_a_search_refuses_an_idle_setting_before_it_reads_photos(
    shapes, tmp_path, arguments, message
):
    with pytest.raises(InputError, match=message):
        command(*arguments.split(), shapes / "questions.csv", "--images=nowhere", "--out", tmp_path)


def test_ctrl_c_says_how_to_go_on_and_the_same_command_does(shapes, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(QUICK | {"model.vision": "mean"}))
    arguments = ["train", shapes / "questions.csv", "--features", shapes / "features.h5"]
    arguments += ["--settings", tmp_path / "s.json", "--out", tmp_path / "run"]
    with subprocess.Popen(
        [sys.executable, "-m", "keras_vqa", *arguments, "--epochs", "100000"],
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
    ) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2/"))
        process.send_signal(signal.SIGINT)
        said = process.stderr.read()
    assert process.returncode == 130, said
    assert said.endswith("Run the same command again to go on.\n")
    assert "Traceback" not in said
    folder = RunFolder(tmp_path / "run")
    before = folder.read_history()
    command(*arguments, "--epochs", len(before) + 1)
    assert folder.read_history()[:2] == before[:2]
    assert len(folder.read_history()) == len(before) + 1
