import csv
from itertools import pairwise

import pytest

import keras_vqa
from keras_vqa import InputError
from keras_vqa.settings.variants import SIAMESE_WEIGHTS
from keras_vqa.training import ablation, prepare
from keras_vqa.training.comparison import Trial, margin_of_difference, write_comparison
from keras_vqa.training.studies import STUDIES, apply_variant
from tests.support import QUICK

CHANGES = QUICK | {"model.vision": "mean", "validation_share": 0.25}
SETTINGS = keras_vqa.preset("small").override(CHANGES)


@pytest.fixture
def data(shapes):
    return prepare(shapes / "questions.csv", SETTINGS, features=shapes / "features.h5")


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def _no_children(monkeypatch):
    """Runs train here, where Keras has started. The wheel's test trains one in a child."""
    monkeypatch.setattr(ablation, "run_in_children", lambda calls, jobs: [call() for call in calls])


@pytest.mark.usefixtures("_no_children")
def test_ablate_scores_the_best_and_the_last_epoch_and_never_trains_a_run_twice(
    data, tmp_path, monkeypatch, capsys
):
    # A huge rate in the last epoch undoes what the others learned.
    wrecked = {"epochs": 7, "optimizer.decay": 1000, "optimizer.decay_epochs": 6}
    variants = {"idle": {"optimizer.learning_rate": 0}, "wrecked": wrecked}
    variants["again"] = wrecked
    rows = ablation.ablate(data, SETTINGS, tmp_path, variants, seeds=[0], jobs=2)
    assert '"again" is the same as "wrecked"' in capsys.readouterr().err
    assert len(list(tmp_path.glob("runs/*"))) == 2
    curve = [float(row["val_accuracy"]) for row in rows_of(tmp_path / "curves.csv")[2:9]]
    assert rows[1]["accuracy"] == pytest.approx(max(curve), abs=0.011)
    assert rows[1]["last_accuracy"] == pytest.approx(curve[-1], abs=0.011)
    assert rows[1]["last_accuracy"] < rows[1]["accuracy"]
    assert rows[1]["difference"] > 10

    monkeypatch.setattr(ablation, "fit", None)
    assert ablation.ablate(data, SETTINGS, tmp_path, variants, seeds=[0], verbose=0) == rows
    assert capsys.readouterr().err == ""
    test = data.train, data.features
    (other,) = ablation.ablate(data, SETTINGS, tmp_path, {"idle": variants["idle"]}, [0], test)
    assert other != rows[0]


def test_the_table_compares_each_variant_with_the_first(tmp_path):
    def trial(seed, best, last):
        scores = {"accuracy": best, "dropout_gap": 3.0, "last": {"accuracy": last}}
        history = [{"epoch": 1, "val_accuracy": best}, {"epoch": 2, "val_accuracy": last}]
        return Trial(seed, tmp_path / "runs" / str(best), scores, history)

    trials = {"a": [trial(0, 20, 18), trial(1, 22, 18)], "b": [trial(0, 25, 25), trial(1, 27, 21)]}
    (tmp_path / "val_output_distance.png").touch()  # From an earlier study.
    first, second = write_comparison(trials, tmp_path)
    assert (first["difference"], first["ci95"], first["best_epoch"]) == (None, None, 1)
    assert second == {
        **{"variant": "b", "seeds": 2, "dropout_gap": 3, "best_epoch": 1.5},
        # Student's t is 4.303 for two degrees of freedom, and 12.706 for one.
        **{"accuracy": 26, "sd": 1.41, "difference": 5, "ci95": 6.08},
        **{"last_accuracy": 23, "last_sd": 2.83, "last_difference": 5, "last_ci95": 25.41},
    }
    assert [row["last_accuracy"] for row in rows_of(tmp_path / "runs.csv")] == [
        "18",
        "18",
        "25",
        "21",
    ]
    assert {path.name for path in tmp_path.glob("*.*")} == {
        *("table.csv", "runs.csv", "curves.csv", "accuracy.png", "val_accuracy.png")
    }


@pytest.mark.filterwarnings("error")
def test_runs_that_all_agree_have_no_margin():
    assert margin_of_difference([24.1, 24.1], [25.3, 25.3, 25.3]) == 0
    assert margin_of_difference([24.1], [25.3, 26.0]) is None


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"model.rank": [2, 3]}, "`model.rank` would do nothing"),
        ({"seed": [1, 2]}, "`seed` cannot vary"),
    ],
)
def test_a_variant_that_would_do_nothing_is_refused(data, tmp_path, space, message):
    with pytest.raises(InputError, match=message):
        ablation.ablate(data, SETTINGS, tmp_path, ablation.grid(space, SETTINGS))


def test_variants_that_come_to_the_same_are_named(shapes, data, tmp_path, monkeypatch, capsys):
    def stop(calls, jobs):
        raise KeyboardInterrupt

    monkeypatch.setattr(ablation, "run_in_children", stop)
    space = {"dropout.mode": ["independent", "gates"], "model.vision": ["mean", "pooled"]}
    settings = SETTINGS.override({"model.family": "relu"})  # It has no gates.
    with pytest.raises(KeyboardInterrupt):
        ablation.ablate(data, settings, tmp_path, ablation.grid(space, settings))
    warnings = capsys.readouterr().err
    assert warnings.count("is the same as") == 2
    assert "pooled vector is the mean of their regions" in warnings


@pytest.mark.parametrize("name", STUDIES)
def test_each_variant_of_a_study_is_valid_and_different(name):
    study = STUDIES[name]
    plans = {apply_variant(keras_vqa.preset(study.preset), c) for c in study.variants.values()}
    assert len(plans) == len(study.variants) > 1


def test_the_studies_have_the_papers_sizes_and_the_presets_weights():
    def plan(study, variant, preset="bottom-up"):
        changes = STUDIES[study].variants[variant] | {"siamese.log_distance": False}
        return apply_variant(keras_vqa.preset(preset), changes)

    assert plan("claims", "baseline") == keras_vqa.preset("bottom-up")
    assert plan("claims", "all three") == keras_vqa.preset("bottom-up-enhanced")
    encoder = plan("table5", "encoder").encoder
    assert (encoder.depth, encoder.paths, encoder.units) == (3, 4, 300)
    assert plan("table3", "siamese", "small").siamese == keras_vqa.preset("small").siamese
    gammas = [plan("figure8", name).siamese.output for name in STUDIES["figure8"].variants]
    assert all(a < b for a, b in pairwise(gammas))
    assert 10 * gammas[1] <= SIAMESE_WEIGHTS["output"] <= gammas[-1] / 10
