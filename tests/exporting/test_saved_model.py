import io
import json
import unicodedata

import keras
import numpy as np
import pytest
from PIL import Image

import keras_vqa
from keras_vqa import InputError
from keras_vqa.photos import photo_pixels
from keras_vqa.text import Vocabulary
from tests.support import python

if keras.backend.backend() != "tensorflow":
    pytest.skip("Export needs TensorFlow", allow_module_level=True)

import tensorflow as tf

from keras_vqa.exporting import photos, resizing, text

ODD = [
    "OÙ est le café?",
    unicodedata.normalize("NFD", "Où est le café? がぎ 한국"),
    "ΤΙ ΧΡΩΜΑΤΟΣ;",
    "İstanbul'da STRAẞE?",
    "यह क्या है?",
    "这是什么 bus？",
    "นี่คืออะไร",
    "ما هذا؟",
    "a\u00a0b\tc_d 🙂 ½",
    "???",
    "word " * 50,
]


def assert_same_tokens(texts):
    words = [word for each in texts[::2] for word in Vocabulary([], [], "exact").split(each)]
    vocabulary = Vocabulary(list(dict.fromkeys(["<padding>", "<unknown>", *words])), [], "exact")
    found = text.token_ids(tf.constant(texts), text.lookup_table(vocabulary.words), 32).numpy()
    assert [row[row > 0].tolist() for row in found] == [
        vocabulary.encode(vocabulary.split(t)[:32]) for t in texts
    ]


def test_the_graph_tokenises_as_training_does():
    assert_same_tokens([each for each in ODD for _ in range(2)])
    assert_same_tokens(ODD)


def test_the_graph_tokenises_every_real_question_as_training_does(real_data):
    paths = [
        *real_data.glob("daquar/qa*"),
        *real_data.glob("vqa-rad/*.json"),
        *real_data.glob("vqa2/questions*"),
    ]
    texts = [question.text for path in paths for question in keras_vqa.read_questions(path)]
    assert len(texts) > 70_000
    assert_same_tokens(texts)


def encoded(image, kind, orientation=None, endian="<", **options):
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif.endian, exif[0x010F], exif[0x0112] = endian, "A phone", orientation
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_the_graph_prepares_photos_as_training_does():
    colours = np.random.default_rng(0).integers(0, 256, (5, 7, 4), "uint8")
    rgba = Image.fromarray(colours).resize((150, 90), Image.Resampling.BILINEAR)
    rgb = rgba.convert("RGB")
    files = [
        encoded(rgb, kind, turn, "<>"[turn % 2]) for kind in ("JPEG", "PNG") for turn in range(9)
    ]
    files += [encoded(rgb.convert(mode), "JPEG", progressive=True) for mode in ("L", "CMYK")]
    files += [encoded(rgba.convert(mode), "PNG") for mode in ("RGBA", "LA", "L", "P", "1")]
    files += [
        encoded(Image.fromarray(np.asarray(rgb)[..., 0].astype("uint16") * 257), "PNG"),
        encoded(rgb.resize((20, 9)), "PNG"),
    ]
    files += [encoded(image.quantize(4), "PNG") for image in (rgb, rgba)]
    files.append(encoded(rgb, "JPEG", xmp=b'<x tiff:Orientation="6"/>'))
    inexact = (19, 25)  # CMYK and 16 bits, which the two decoders round differently.
    prepare = tf.function(
        lambda content: resizing.square_pixels(photos.open_photo(content), 48, "bilinear"),
        autograph=False,
    )
    for number, content in enumerate(files):
        difference = prepare(tf.constant(content)).numpy().astype(int) - photo_pixels(
            io.BytesIO(content), 48
        )
        assert np.abs(difference).max() <= 2 * (number in inexact), number
    for other in (encoded(rgb, "GIF"), encoded(rgb, "WEBP"), b""):
        with pytest.raises(tf.errors.InvalidArgumentError, match="JPEG or PNG"):
            prepare(tf.constant(other))


CLIENT = """
import json, sys
sys.modules["keras_vqa"] = sys.modules["keras_hub"] = None
import tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
photos = [open(path, "rb").read() for path in sys.argv[2:]]
for count in (1, 3):
    questions = tf.constant(["What COLOUR is the square?"] * count)
    out = serve(image=tf.constant(photos[:count]), question=questions)
try:
    serve(image=tf.constant(photos[:1]), question=tf.constant([" "]))
except tf.errors.InvalidArgumentError:
    print(json.dumps([out["answers"].numpy().astype(str).tolist(), out["scores"].numpy().tolist()]))
"""


def test_an_export_answers_as_the_run_does_without_this_package(
    photo_run, shapes, tmp_path, monkeypatch
):
    (tmp_path / "served").mkdir()
    (tmp_path / "served" / "saved_model.pb").write_text("An earlier export")
    out = keras_vqa.export(photo_run, tmp_path / "served", overwrite=True)
    paths = [shapes / "photos" / f"photo{n}.png" for n in (1, 6, 1)]
    answers, scores = json.loads(python("-c", CLIENT, out, *paths).stdout)
    expected = [photo_run.ask(path, "What colour is the square?") for path in paths]
    assert (
        [row[0] for row in answers]
        == [each.answer for each in expected]
        == ["green", "blue", "green"]
    )
    np.testing.assert_allclose(
        scores, [[c.score for c in each.answers] for each in expected], atol=0.01
    )
    with pytest.raises(InputError, match="holds other files"):
        keras_vqa.export(photo_run, shapes)

    before = (out / "saved_model.pb").read_bytes()
    monkeypatch.setattr(photos, "open_photo", lambda *_: tf.zeros((1, 1, 3), tf.uint8))
    with pytest.raises(RuntimeError, match="where the run gives"):
        keras_vqa.export(photo_run, out)
    assert (out / "saved_model.pb").read_bytes() == before
    assert list(tmp_path.iterdir()) == [out]
