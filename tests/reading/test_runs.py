"""Runs that start from a pretrained VQA model, from training to answers."""

import csv
import shutil

import numpy as np
import pytest

import keras_vqa
from keras_vqa import InputError
from keras_vqa.answering.prediction import batch_outputs
from keras_vqa.backbones.readers import named_backbone
from keras_vqa.features import FeatureStore
from keras_vqa.layers import AverageMembers
from keras_vqa.models.adapter import MIXING
from keras_vqa.reading import loading
from keras_vqa.reading.cache import Readings
from keras_vqa.reading.reader import Asked
from keras_vqa.settings import BackboneSettings, preset
from keras_vqa.training import prepare
from keras_vqa.training.folds import _folds, _without, cross_validate
from keras_vqa.training.job import Job
from keras_vqa.training.starting import starting_settings
from tests.support import adapted, close

COLOUR = "What colour is the square?"
ASKED = Asked(COLOUR)


@pytest.fixture
def photo(shapes):
    return shapes / "photos" / "photo2.png"


def test_it_learns_from_every_row_and_is_scored_out_of_fold(blip_run, shapes, photo):
    scores, table = blip_run.folder.read_scores(), shapes / "questions.csv"
    assert (scores["folds"], scores["questions"]) == (2, 96)
    assert scores["accuracy"] > 60  # Without the photo, the best is 42.
    on_training = blip_run.evaluate(table, images=shapes / "photos")
    assert on_training["trained_on"] == {"questions": 96, "photos": 32}
    assert on_training["accuracy"] > 90
    answer, predicted = blip_run.ask(photo, COLOUR), blip_run.predict(table, images=photo.parent)[6]
    assert (answer.answer, answer.sure) == ("blue", True)
    assert dict(answer.answers) == pytest.approx(dict(predicted), abs=1e-4)
    assert answer.region_attention.shape == (16, 1) and answer.boxes.shape == (16, 4)
    assert answer._repr_png_().startswith(b"\x89PNG")


def test_a_typo_is_mended_and_told(blip_run, photo):
    typed, meant = blip_run.ask(photo, "What coluor is teh square?"), blip_run.ask(photo, COLOUR)
    assert typed.answers == meant.answers
    assert typed.warnings == ['The model read "coluor" as "colour", "teh" as "the".']


def test_a_new_choice_is_scored_by_its_text_and_is_never_sure(blip_run, photo):
    answer = blip_run.ask(photo, COLOUR, ["dark", "green"])
    assert dict(answer.answers)["dark"] > 0
    assert sum(dict(answer.answers).values()) == pytest.approx(1)
    assert 'never an answer in training: "dark"' in answer.warnings[0]


def test_a_store_stands_for_the_photos(blip_run, blip_folder, shapes, photo, tmp_path):
    backbone = BackboneSettings(str(blip_folder), 32, 2)
    store = keras_vqa.extract(shapes / "photos", tmp_path / "f.h5", backbone)
    assert store["photo2.png"].patches.shape == (17, 16)
    assert store.without_patches("photo2.png").regions.shape == (4, 16)
    from_store = blip_run.ask("photo2.png", COLOUR, features=tmp_path / "f.h5")
    assert dict(from_store.answers) == pytest.approx(
        dict(blip_run.ask(photo, COLOUR).answers), abs=2e-3
    )
    assert starting_settings(None, {}, tmp_path / "f.h5") == preset("default")
    with pytest.raises(InputError, match="lack the patches"):
        blip_run.ask(store.without_patches("photo2.png"), COLOUR)


def test_averaged_features_keep_no_patch_in_memory(blip_run, shapes):
    questions = keras_vqa.read_questions(shapes / "questions.csv")
    features = blip_run.open_features(questions, shapes / "photos", None)
    image = features.without_patches("photo2.png")
    assert image.patches is None and image.pooled.base is None and image.regions.base is None
    close(image.regions, features["photo2.png"].regions)


def test_a_companion_gives_the_regions(blip_folder, encoder_folder, shapes, tmp_path):
    backbone = BackboneSettings(str(blip_folder), 32, 2, companion=str(encoder_folder))
    photos = {"a": shapes / "photos" / "photo1.png"}
    keras_vqa.extract(photos, tmp_path / "both.h5", backbone)
    alone = keras_vqa.extract(
        photos, tmp_path / "one.h5", BackboneSettings(str(encoder_folder), 32, 2)
    )
    both = FeatureStore(tmp_path / "both.h5")
    close(both["a"].regions, alone["a"].regions)
    assert both["a"].patches.shape == (17, 16) and alone["a"].patches is None
    assert both.encoder.matches(named_backbone(backbone))
    assert not both.encoder.matches(named_backbone(BackboneSettings(str(blip_folder), 32, 2)))


def test_with_other_features_a_preset_falls_back_and_says_so(shapes, capsys):
    assert starting_settings(None, {}, shapes / "features.h5") == preset("small")
    assert "as `small` does" in capsys.readouterr().err
    assert starting_settings("default", {"backbone.name": "resnet18"}) == preset("small")
    assert starting_settings("accurate", {}, shapes / "features.h5").adapter.units == 0
    assert starting_settings(None, {"epochs": 1}) == preset("default")


def test_readings_are_made_once_and_again_if_lost(blip_run, shapes, monkeypatch):
    questions = keras_vqa.read_questions(shapes / "choices.csv")
    questions = questions.holding(questions.questions[:4])
    features = blip_run.open_features(questions, shapes / "photos", None)
    first = Readings(questions, features)
    kept = first[3]
    assert kept.choice_log_probabilities.shape == (4,)
    with monkeypatch.context() as patch:
        patch.setattr(loading, "open_reader", None)
        second = Readings(questions, features)
    second._file(3).write_bytes(b"")
    close(second[3].vector, kept.vector, 1e-4)


def test_the_adapter_starts_as_the_pretrained_model(blip_folder, shapes, capsys):
    settings = preset("default").override(adapted(blip_folder) | {"adapter.share": 1})
    data = prepare(shapes / "choices.csv", settings, images=shapes / "photos")
    assert "96 questions take about" in capsys.readouterr().err
    job = Job(data, settings)
    batches = job.preprocessor.batches(data.train, data.features, job.candidate)
    numbers, outputs = next(batch_outputs(job.candidate, batches))
    logits, reading = outputs["logits"][numbers >= 0][0], batches.reading(numbers[numbers >= 0][0])
    module, folder = loading.reader_files(data.features.encoder)
    embeddings, biases = module.output_layer(folder)
    pieces = loading.word_pieces(data.features.encoder)
    red, yes = (embeddings @ reading.vector[0] + biases)[pieces.of("red yes")]
    ours = [logits[job.vocabulary.answer_id(answer)] for answer in ("red", "yes")]
    close(ours[0] - ours[1], red - yes, 1e-4)
    close(job.candidate.get_layer(MIXING).shares, [1, 0])


def test_folds_share_no_photo_and_also_ask_about_photos_that_stay(blip_run, shapes):
    data = prepare(shapes / "questions.csv", blip_run.settings, images=shapes / "photos")
    folds = list(_folds(data, data.train, 5))
    photos = [set(fold.images) for fold in folds]
    assert sum(map(len, photos)) == len(set().union(*photos)) == 32

    part, count = _without(data, folds[0], data.train), len(folds[0])
    assert part.validation.questions[:count] == folds[0].questions
    familiar = part.validation.questions[count:]
    assert len(familiar) == 5 and {q.image for q in familiar} <= set(part.train.images)
    assert sorted(q.id for q in [*part.train, *part.validation]) == list(range(96))
    assert not photos[0] & set(part.train.images)


def test_photos_that_were_learned_before_are_in_no_fold(blip_run, shapes):
    data = prepare(shapes / "questions.csv", blip_run.settings, images=shapes / "photos")
    assert cross_validate(data, blip_run.settings, blip_run, None) is None


def test_the_adapter_s_two_passes_have_their_own_masks_and_are_pulled_together(blip_run, shapes):
    data = prepare(shapes / "questions.csv", blip_run.settings, images=shapes / "photos")
    gaps = []
    for pull in (0, 1, 7):
        job = Job(data, blip_run.settings.override({"adapter.siamese": pull}), blip_run)
        model = job.candidate
        model(job.batches.batch(0)[0], training=True)
        (averaging,) = (layer for layer in model.layers if type(layer) is AverageMembers)
        gaps.append(float(sum(averaging.losses)))
    assert gaps[0] == 0 < gaps[1]
    assert gaps[2] == pytest.approx(4 * gaps[1], rel=1e-3)


def test_a_finished_run_is_not_calibrated_again(blip_run, shapes, tmp_path, capsys):
    out = shutil.copytree(blip_run.folder.path, tmp_path / "run")
    again = keras_vqa.train(shapes / "questions.csv", images=shapes / "photos", out=out)
    assert "Calibrating" not in capsys.readouterr().err
    assert again.description.temperature == blip_run.description.temperature
    assert again.blend == blip_run.blend


def test_an_untrained_model_answers_drafts_and_is_never_sure(
    blip_run, blip_folder, photo, tmp_path
):
    run = keras_vqa.load(blip_folder)
    answer = run.ask(photo, COLOUR)
    own = next(run.reader.read([(run.reader.remember(run.encode(photo).patches), [ASKED])]))
    assert answer.answers == [(own.answer, pytest.approx(np.exp(own.log_probability)))]
    assert "not been trained" in answer.warnings[0]
    scores = dict(run.ask(photo, COLOUR, ["red", "blue"]).answers)
    assert sum(scores.values()) == pytest.approx(1) and min(scores.values()) > 0
    for runs, expected in ((run, own.answer), ([run, blip_run], "blue")):
        out = keras_vqa.draft(runs, COLOUR, tmp_path / "d.csv", images=photo.parent, overwrite=True)
        rows = {row["image"]: row for row in csv.DictReader(out.open(encoding="utf-8-sig"))}
        assert (rows[photo.name]["answer"], rows[photo.name]["sure"]) == (expected, "false")
    with pytest.raises(InputError, match="is a pretrained model, not a run"):
        keras_vqa.train(out, images=photo.parent, out=tmp_path / "run", init_from=blip_folder)
