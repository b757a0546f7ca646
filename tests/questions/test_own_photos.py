"""Questions that bring their photos: Parquet, folders with metadata, and tables in memory."""

import base64
import csv
import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from keras_vqa import InputError, read_questions
from keras_vqa.questions import has_embedded_photos
from keras_vqa.questions.splits import training_splits


def png(colour):
    file = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(file, "PNG")
    return file.getvalue()


RED, BLUE = png("red"), png("blue")


def parquet(path, images, metadata=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {"image": images, "question": ["Hm?"] * len(images)} | columns
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path)
    return path


def contents(questions):
    return [questions.photos[question.image].read_bytes() for question in questions]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda content: {"bytes": content, "path": "0.png"},
        lambda content: [{"bytes": content, "path": None}],
        lambda content: content,
        lambda content: base64.b64encode(content).decode(),
        lambda content: f"data:image/png;base64,{base64.b64encode(content).decode()}",
    ],
)
def test_embedded_photos_are_known_by_content_and_written_once(tmp_path, wrap):
    path = parquet(tmp_path / "q", [*map(wrap, (RED, BLUE, RED)), None], image_path=[*"wxyz"])
    questions = read_questions(path)
    assert (contents(questions), len(questions.images)) == ([RED, BLUE, RED], 2)
    assert has_embedded_photos(questions)
    red, blue = questions.photos.values()
    written = red.stat().st_ino
    blue.write_bytes(b"")
    assert contents(read_questions(path)) == [RED, BLUE, RED]
    assert red.stat().st_ino == written
    assert read_questions(path, columns={"image": "image_path"}).images == [*"wxyz"]


def test_a_large_photo_in_a_tsv_cell(tmp_path):
    content, limit = RED + bytes(200_000), csv.field_size_limit()
    (tmp_path / "q").write_text(f"image\tquestion\n{base64.b64encode(content).decode()}\tHm?")
    assert contents(read_questions(tmp_path / "q")) == [content]
    assert csv.field_size_limit() == limit


def test_parquet_is_streamed(tmp_path):
    random = np.random.default_rng(0)
    table = pyarrow.table({"image": [random.bytes(2**15) for _ in range(512)], "q": ["Hm?"] * 512})
    pyarrow.parquet.write_table(table, tmp_path / "q", write_batch_size=8)  # One row group, 16 MB.
    usual = pyarrow.default_memory_pool()
    pyarrow.set_memory_pool(pool := pyarrow.proxy_memory_pool(usual))
    try:
        assert len(read_questions(tmp_path / "q").photos) == 512
    finally:
        pyarrow.set_memory_pool(usual)
    assert 0 < pool.max_memory() < table.nbytes * 0.6


@pytest.mark.parametrize(
    "name", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet", "{}.parquet"]
)
def test_shards_are_marked_by_their_names(tmp_path, name):
    for split in ("train", "validation", "test"):
        parquet(tmp_path / name.format(split), [RED], answer=[split], subset=["charts"])
    parquet(tmp_path / ".cache" / "train.parquet", [BLUE])
    shards = sorted(tmp_path.glob(name.format("[tv]*")))
    for source in [tmp_path] if name == "{}.parquet" else [tmp_path, shards]:
        questions = read_questions(source)
        parts = training_splits(questions, None)
        assert [[q.answers for q in part] for part in parts] == [[("train",)], [("validation",)]]
        assert list(questions.files) == shards


def test_parquet_names_photos_beside_it_and_labels_by_number(tmp_path):
    (tmp_path / "a.png").write_bytes(RED)
    features = {"label": {"_type": "ClassLabel", "names": ["no", "yes"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    images, size = [{"bytes": None, "path": "a.png"}] * 2, pyarrow.array([0.1, 2], "float32")
    path = parquet(tmp_path / "data" / "q.parquet", images, metadata, label=[1, 0], size=size)
    questions = read_questions(path)
    assert (contents(questions), [q.answers for q in questions]) == ([RED] * 2, [("yes",), ("no",)])
    assert [q.answers for q in read_questions(path, columns={"answer": "size"})] == [
        ("0.1",),
        ("2",),
    ]


def image_folder(folder, content):
    folder.mkdir()
    (folder / "0.png").write_bytes(content)
    (folder / "metadata.csv").write_text("file_name,question,answer\n0.png,Hm?,x")
    return folder / "metadata.csv"


def test_names_are_relative_to_their_metadata_file(tmp_path):
    files = [image_folder(tmp_path / "test", RED), image_folder(tmp_path / "train", BLUE)]
    for source in (tmp_path, files, [file.parent for file in files]):
        questions = read_questions(source)
        assert [(q.image, q.split) for q in questions] == [
            ("test/0.png", "test"),
            ("train/0.png", "train"),
        ]
        assert contents(questions) == [RED, BLUE]
    files = [image_folder(tmp_path / "monday", RED), image_folder(tmp_path / "friday", BLUE)]
    assert contents(read_questions(files)) == [RED, BLUE]
    assert read_questions(files[0]).images == ["0.png"]
    assert not has_embedded_photos(questions)


def test_a_folder_without_questions_is_refused(tmp_path):
    with pytest.raises(InputError, match="no Parquet files and no metadata"):
        read_questions(tmp_path)


def test_arrow_tables_pillow_images_and_tables_by_split():
    table = pyarrow.table({"img": [RED], "question": ["Hm?"]})
    rows = [{"img": Image.new("RGB", (4, 4), "blue"), "question": "Hm?"}]
    questions = read_questions({"train": table, "test": rows})
    colours = [Image.open(io.BytesIO(each)).getpixel((0, 0)) for each in contents(questions)]
    assert ([q.split for q in questions], colours) == (
        ["train", "test"],
        [(255, 0, 0), (0, 0, 255)],
    )


def test_a_pandas_frame():
    pandas = pytest.importorskip("pandas")
    columns = {
        "question_id": [7, 9],
        "image": [{"bytes": RED, "path": None}, "b.png"],
        "question": ["Hm?", "So?"],
        "answer": np.array([0.1, 2], "float32"),
        "answer_2": [np.array(["x", "y"], object), pandas.NA],
        "type": [np.nan, "count"],
    }
    questions = read_questions(pandas.DataFrame(columns).set_index("question_id"))
    assert [(q.id, q.answers, q.types) for q in questions] == [
        (7, ("0.1", "x", "y"), {}),
        (9, ("2",), {"type": "count"}),
    ]
    assert questions.photos[questions[0].image].read_bytes() == RED


def test_a_hugging_face_dataset():
    datasets = pytest.importorskip("datasets")
    columns = {"image": [RED, BLUE], "question": ["Hm?", "So?"], "label": [1, 0]}
    features = datasets.Features(
        image=datasets.Image(),
        question=datasets.Value("string"),
        label=datasets.ClassLabel(names=["no", "yes"]),
    )
    dataset = datasets.Dataset.from_dict(columns, features).select([1, 0])
    for source in (dataset, dataset.to_iterable_dataset(), datasets.DatasetDict(test=dataset)):
        questions = read_questions(source)
        assert (contents(questions), [q.answers for q in questions]) == (
            [BLUE, RED],
            [("no",), ("yes",)],
        )
    assert questions[0].split == "test"
