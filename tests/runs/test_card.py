import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from huggingface_hub import ModelCard

import keras_vqa
from keras_vqa.features import EncoderId
from keras_vqa.runs import RunFolder, write_card
from keras_vqa.runs.privacy import PUBLISHED_FILES, set_private_aside, with_private
from tests.support import simple_model

SCORES = {"accuracy": 41.26, "interval": [38.0, 44.5], "questions": 1200, "by_type": {"Secret": 9}}


@pytest.fixture
def card(photo_run, tmp_path):
    """The card of the run, had it these scores and this backbone."""

    def write(scores=SCORES, encoder=photo_run.preprocessor.encoder):
        folder = RunFolder(tmp_path)
        folder.write_scores(scores)
        preprocessor = replace(photo_run.preprocessor, encoder=encoder)
        write_card(folder, replace(photo_run.description, preprocessor=preprocessor))
        return (tmp_path / "README.md").read_text("utf-8")

    return write


def test_an_upload_has_the_card_and_no_photo_question_or_path(photo_run, encoder_folder, tmp_path):
    run = shutil.copytree(photo_run.folder.path, tmp_path / "run")
    for name in ("report.html", "answers.csv", "photo.jpg"):
        (run / name).touch()
    subprocess.run(["git", "init", "-q"], cwd=run, check=True)
    taken = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=run)
    assert set(taken.decode().split()) == {".gitignore", *PUBLISHED_FILES}
    assert photo_run.preprocessor.examples
    for secret in (*photo_run.preprocessor.examples, encoder_folder.parent.name, "questions.csv"):
        assert not any(secret.encode() in (run / name).read_bytes() for name in PUBLISHED_FILES)
    text, scores = (run / "README.md").read_text("utf-8"), photo_run.folder.read_scores()
    assert f"Trained on {96 - scores['questions']} questions" in text
    assert f"| Validation | {scores['questions']} | {scores['accuracy']:.1f} %" in text
    kept = RunFolder(run).read_description().preprocessor
    assert kept.encoder.folder == kept.settings.backbone.name == str(encoder_folder)


@pytest.mark.parametrize(
    ("more", "kind"),
    [({}, "Test"), ({"epoch": 3}, "Validation"), ({"epoch": 3, "folds": 5}, "Cross-validation")],
)
def test_a_score_comes_with_its_kind_and_interval_and_without_labels(card, more, kind):
    text = card(SCORES | more)
    assert f"| {kind} | 1,200 | 41.3 % | 38.0 to 44.5 |" in text
    assert "Secret" not in text


def test_a_backbone_comes_with_its_licence_and_what_it_has_seen(card):
    text = card(encoder=EncoderId("hf://Salesforce/blip-vqa-base", 384, revision="abc"))
    assert all(part in text for part in ("BSD 3-clause", "`abc`", "Visual7W"))
    assert ModelCard(text).data.base_model == ["Salesforce/blip-vqa-base"]
    assert "see its publisher's page" in card(encoder=EncoderId("hf://us/tower", 224))


def test_a_companions_folder_is_private_too(tmp_path):
    run = {
        "settings": {"backbone.name": "resnet18", "backbone.companion": "towers/secret"},
        "encoder": {"folder": "", "companion": {"name": "local-1", "folder": "/towers/secret"}},
        "examples": [],
    }
    public = set_private_aside(run, tmp_path)
    assert "secret" not in json.dumps(public)
    assert public["settings"]["backbone.name"] == "resnet18"
    assert with_private(public, tmp_path) == run


def test_a_users_text_stays_text(card):
    text = card(encoder=EncoderId("a`<img src=x>\n\n# [b](c)"))
    assert "`a'<img src=x> # [b](c)`" in text
    assert "--features" in text


def test_only_an_untouched_card_is_rewritten(card, tmp_path, capsys):
    readme, first = tmp_path / "README.md", card()
    readme.write_bytes(first.replace("\n", "\r\n").encode())  # As git leaves it on Windows.
    assert "None were measured" in card({"epoch": 2})
    for own in (first.replace("# A visual", "# My"), first + "\nMore.\n", "Mine"):
        readme.write_text(own, "utf-8")
        assert card({"epoch": 2}) == own
        assert "is yours" in capsys.readouterr().err


def test_save_writes_a_card_and_hides_no_other_file_from_git(shapes, tmp_path, capsys):
    preprocessor = keras_vqa.Preprocessor.from_questions(
        shapes / "questions.csv", features=shapes / "features.h5"
    )
    (tmp_path / "train.py").touch()
    keras_vqa.save(tmp_path, simple_model(preprocessor), preprocessor, overwrite=True)
    assert "not calibrated" in (tmp_path / "README.md").read_text("utf-8")
    assert not (tmp_path / ".gitignore").exists()
    assert "upload only run.json" in capsys.readouterr().err
    assert json.loads((tmp_path / "run.json").read_bytes())["examples"] == []
