"""ONNX and LiteRT exports, beside their runs."""

import json
import re
import shutil
import sys

import keras
import numpy as np
import pytest
from keras import layers
from typer.testing import CliRunner

import keras_vqa
from keras_vqa import InputError
from keras_vqa.cli import app
from keras_vqa.exporting import formats, quantising
from keras_vqa.exporting.bundling import bundle
from keras_vqa.portable.model import ExportedModel
from keras_vqa.questions import Question
from tests.exporting.comparing import assert_same_answer
from tests.support import ROOT, python

if keras.backend.backend() != "tensorflow":
    pytest.skip("Export needs TensorFlow", allow_module_level=True)

RELEASED = ROOT / "tests" / "format_1"
COLOUR = "What colour is the square?"


@pytest.fixture(scope="module")
def own_run(shapes, once):
    def train(folder):
        keras.utils.set_random_seed(0)
        table, source = shapes / "questions.csv", {"features": shapes / "features.h5"}
        preprocessor = keras_vqa.Preprocessor.from_questions(table, **source)
        inputs, vocabulary = preprocessor.inputs("tokens", "regions"), preprocessor.vocabulary
        words = layers.Embedding(len(vocabulary.words), 64, mask_zero=True)(inputs["tokens"])
        seen = layers.Dense(64)(4 * keras.ops.mean(inputs["regions"], axis=1))  # Padding too.
        model = keras.Model(inputs, layers.Dense(10)(layers.GRU(64)(words) * (1 + seen)))
        loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.03), loss, jit_compile=False)
        model.fit(
            preprocessor.dataset(table, model=model, training=True, **source),
            epochs=3,
            shuffle=False,
        )
        keras_vqa.save(folder, model, preprocessor)

    return keras_vqa.load(once("own-to-export", train), compiled=False)


def test_the_script_prints_what_the_command_does(photo_run, shapes, tmp_path):
    out = keras_vqa.export(photo_run, tmp_path / "phone", top=2, format="litert")
    photo, model = shapes / "photos" / "photo1.png", ExportedModel(out)
    printed = python(out / "ask.py", photo, "What <b>color</b> is it, 好?").stdout
    expected = photo_run.ask(photo, "What <b>color</b> is it, 好?", top=2)
    assert_same_answer(json.loads(printed), expected)
    assert not expected.sure

    seen = model.encode(photo)
    for asked in [(COLOUR,), (COLOUR, ["red", "green"]), (COLOUR, ["teal", "red"]), ("is " * 300,)]:
        assert_same_answer(model.ask(seen, *asked), photo_run.ask(photo, *asked, top=2))
    libraries = re.findall(r"(.+)~=", (out / "requirements.txt").read_text())
    assert libraries == ["ai-edge-litert", "filetype", "numpy", "pillow", "pillow-heif", "regex"]

    failed = python(out / "ask.py", shapes / "questions.csv", COLOUR, check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert re.search(r"Error: .*questions.csv is not a JPEG", failed.stderr)
    for message, asked in {
        "is empty": (" ",),
        "list of": (COLOUR, "red"),
        "`top`": (COLOUR, (), 0),
    }.items():
        with pytest.raises(InputError, match=message):
            model.ask(seen, *asked)


def test_int8_tells_both_scores_and_keeps_the_answers(photo_run, shapes, tmp_path, capsys):
    table, photos = shapes / "questions.csv", shapes / "photos"
    given = {"format": "onnx", "int8": True, "validation": table}
    with pytest.raises(InputError, match="validation photos as `images`"):
        keras_vqa.export(photo_run, tmp_path / "small", features=shapes / "features.h5", **given)
    out = keras_vqa.export(photo_run, tmp_path / "small", images=photos, **given)
    said = capsys.readouterr().err
    before, after = map(float, re.search(r"([\d.]+)% in float32, ([\d.]+)% in int8", said).groups())
    assert before == photo_run.evaluate(table, images=photos)["accuracy"] <= after + 0.5
    sizes = re.search(r"([\d.]+) MB in float32, ([\d.]+) MB in int8", said)
    assert float(sizes[2]) < 0.6 * float(sizes[1])
    assert ExportedModel(out).ask(photos / "photo1.png", COLOUR)["answers"][0]["answer"] == "green"


def test_int8_gives_up_only_what_does_harm(own_run, shapes, tmp_path, monkeypatch, capsys):
    from keras_vqa.exporting import litert_int8

    exact = litert_int8.in_8_bits

    def spoiling_the_classifier(values, axis):
        whole, scales = exact(values, axis)
        return whole[::-1].copy() if len(whole) == len(
            own_run.vocabulary.answers
        ) else whole, scales

    monkeypatch.setattr(litert_int8, "in_8_bits", spoiling_the_classifier)
    monkeypatch.setattr(quantising, "_ALLOWED_LOSS", 3)
    given = {"validation": shapes / "questions.csv", "features": shapes / "features.h5"}
    keras_vqa.export(own_run, tmp_path / "out", format="litert", int8=True, **given)
    said = capsys.readouterr().err
    assert "With every product in 8 bits" in said
    assert re.search(r"% stored in 8 bits and used in float32, \d\.\d% left in float32", said)
    assert "padding changes this model's answers" in said


@pytest.mark.parametrize(
    ("preset", "format"),
    [("bottom-up-relu", "onnx"), ("mcb", "litert"), ("visual7w-conv-att-pos", "onnx")],
)
def test_many_questions_about_imported_features(preset, format, tmp_path):
    run = keras_vqa.load(RELEASED / preset, compiled=False)
    model = ExportedModel(keras_vqa.export(run, tmp_path / "out", format=format, regions=6))
    random, width = np.random.default_rng(0), run.preprocessor.feature_width
    choices = ("red", "top left", "no") if "choices" in run.signature else ()
    texts = ["Where?", COLOUR, "Is the square in this photo a red one?"]
    photos = [
        (
            {"regions": random.random((count, width))},
            [Question(0, "", t, (), choices) for t in some],
        )
        for count, some in [(3, texts[:1]), (6, texts * 25), (1, []), (4, texts[1:])]
    ]
    for (given, questions), rankings in zip(photos, model.predict(photos, top=2), strict=True):
        assert len(rankings) == len(questions)
        for question, ranking in list(zip(questions, rankings, strict=True))[-2:]:
            expected = run.ask(model.encode(given).seen, question.text, choices).answers[:2]
            assert dict(ranking) == pytest.approx(dict(expected), abs=1e-4)
    bad = {
        r"\(regions, 12\)": RELEASED / "features.h5",
        "NaN": {"regions": np.full((2, width), np.nan)},
    }
    bad |= {"Received": {"regions": np.ones((2, 5))}}
    bad |= {"has room for": {"regions": np.ones((7, width))}} if format == "litert" else {}
    for message, given in bad.items():
        with pytest.raises(InputError, match=message):
            model.ask(given, COLOUR, choices)


def test_an_export_replaces_only_an_export_as_it_was_left(own_run, tmp_path, monkeypatch):
    out = keras_vqa.export(own_run, tmp_path / "out", format="onnx")
    (out / "mine.onnx").write_text("Mine")
    keras_vqa.export(own_run, out, format="litert")
    assert sorted(f.name for f in out.glob("*.[ot]*[xe]")) == ["mine.onnx", "question.tflite"]
    with (out / "ask.py").open("a") as script:
        script.write("# Mine\n")
    with pytest.raises(InputError, match="overwrite=True"):
        keras_vqa.export(own_run, out, format="litert")

    before = {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}
    other = shutil.copy(out / "question.tflite", tmp_path.parent / "earlier.tflite")
    monkeypatch.setattr(formats.Runtime, "convert", lambda *_: Copy(other))
    monkeypatch.setattr(own_run.vocabulary, "words", own_run.vocabulary.words[::-1])
    with pytest.raises(RuntimeError, match="where the run gives"):
        keras_vqa.export(own_run, out, format="litert", overwrite=True)
    assert {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")} == before


class Copy:
    """In place of a conversion, which takes a second."""

    def __init__(self, file):
        self.write = lambda path, plan: shutil.copy(file, path)


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_an_operation_that_a_format_lacks_is_named(format):
    import tensorflow as tf

    from keras_vqa.exporting.graphs import Graph

    graph = Graph(lambda given: {"y": tf.math.digamma(given["x"])}, {"x": ("float32", (2,))}, [])
    with pytest.raises(InputError, match="lacks these operations of the model: Digamma"):
        formats.RUNTIMES[format].convert(graph)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--format=tflite", "one of saved-model, onnx, litert"),
        ("--int8", "needs `format"),
        ("--format=onnx --int8", "Give them as `validation`"),
        ("--format=onnx --val=q.csv", "only read with `int8`"),
        ("--format=onnx", r'needs tf2onnx.*pip install "\.\[onnx\]"'),
    ],
)
def test_a_mistake_is_told_before_the_run_is_opened(arguments, message, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    command = ["export", "no-run", f"--out={tmp_path / 'out'}", *arguments.split()]
    with pytest.raises(InputError, match=message):
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert not list(tmp_path.iterdir())


def test_the_runtime_is_this_packages_source_and_imports_from_anywhere(tmp_path):
    (tmp_path / "shipped").mkdir()
    assert bundle(tmp_path / "shipped") == {"numpy", "PIL", "regex"}
    copied = (tmp_path / "shipped" / "vqa_runtime" / "text" / "tokens.py").read_bytes()
    assert copied == (ROOT / "keras_vqa" / "text" / "tokens.py").read_bytes()
    script = (
        "import sys; from shipped import ask; print(ask.load.__name__, 'keras_vqa' in sys.modules)"
    )
    assert python("-c", script, cwd=tmp_path).stdout.split() == ["load", "False"]
