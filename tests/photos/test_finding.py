import time

import pytest
from PIL import Image

from keras_vqa import InputError
from keras_vqa.photos import PhotoFolders
from keras_vqa.photos.index import ImageIndex
from tests.photos import samples

NAMES = [
    "image3.jpg",
    "a/cat.jpg",
    "b/cat.jpg",
    "dog.jpg",
    "dog.PNG",
    "x/COCO_val2014_000000000025.jpg",
    "007.jpg",
    "7.jpg",
    "v1.2.jpg",
    "abstract_v002_val2015_000000020001.png",
    "phone.HEIC",
    "phone.jpg",
]


@pytest.mark.parametrize(
    ("name", "position"),
    [
        ("image3", 0),
        ("IMAGE3.png", 0),
        (r"C:\photos\b\cat.jpg", 2),
        ("./a/cat", 1),
        ("dog.png", 4),
        (25, 5),
        ("007", 6),
        (7, 7),
        ("v1.2", 8),
        ("000000000025.jpg", 5),
        (20001, 9),
        ("phone.heic", 10),
        ("phone", 11),
    ],
)
def test_an_image_is_found_by_stem_path_or_number(name, position):
    assert ImageIndex(NAMES, "photos").position(name) == position


def test_missing_and_ambiguous_images_are_listed_together():
    with pytest.raises(InputError) as error:
        ImageIndex(NAMES, "photos").positions(
            ["cat.jpg", "dog", "c/cat.jpg", "3", "p/image3.jpg", "q/image3.jpg"]
        )
    lines = str(error.value).splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:]] == [
        "cat.jpg",
        "dog",
        "c/cat.jpg",
        "3",
        "q/image3.jpg and p/image3.jpg",
    ]
    assert "a/cat.jpg, b/cat.jpg" in lines[1]


def folder_with(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ("name", "is_found"),
    [
        ("1.jpg", True),
        ("images/1.jpg", True),
        ("data/train/images/1.jpg", True),
        ("../train/images/1.jpg", True),
        (r"C:\Users\me\train\images\1.jpg", True),
        ("/on/another/machine/images/1.jpg", True),
        ("test/1.jpg", False),
        ("test/images/1.jpg", False),
        ("site-b/images/1.jpg", False),
        ("/on/another/machine/test/images/1.jpg", False),
        (r"C:\data\dogs\1.jpg", False),
        ("{here}/other/images/1.jpg", False),
    ],
)
def test_folders_that_contradict_each_other_are_no_match(tmp_path, monkeypatch, name, is_found):
    folder_with(tmp_path, "data/train/images/1.jpg", "other/images/1.jpg")
    monkeypatch.chdir(tmp_path / "data" / "train" / "images")
    found, problems = PhotoFolders(".").index.search([name.format(here=tmp_path)])
    assert bool(found) == is_found
    assert is_found or "train/images has another path" in problems[0].line.replace("\\", "/")


def test_several_folders_and_links_keep_their_names(tmp_path):
    folder_with(tmp_path, "train/1.jpg", "disk/1.jpg")
    (tmp_path / "test").symlink_to(tmp_path / "disk")
    (tmp_path / "train" / "loop").symlink_to(tmp_path / "train")
    photos = PhotoFolders([tmp_path / "train", tmp_path / "test"])
    assert len(photos.index.names) == 2
    for name, folder in (("train", "train"), ("test", "test"), ("disk", "test")):
        assert photos.path(photos.index.position(f"{name}/1.jpg")).parent.name == folder
    with pytest.raises(InputError, match="could be any of"):
        photos.index.position("1.jpg")


@pytest.mark.parametrize("names", [["1.jpg", "001.jpg", "0001.jpg"], ["001", "1", "0001"]])
@pytest.mark.parametrize("stored", ["1.jpg", "1"])
def test_numbers_with_other_padding_are_other_photos(names, stored):
    found, problems = ImageIndex([stored], "photos").search(names)
    assert [name.removesuffix(".jpg") for name in found] == ["1"]
    assert [problem.missing for problem in problems] == [n for n in names if n not in found]
    assert list(ImageIndex(names, "photos").positions(names).values()) == [0, 1, 2]


def test_one_benchmarks_number_is_not_anothers():
    index = ImageIndex(["COCO_val2014_000000000025.jpg"], "photos")
    assert index.matches("abstract_v002_val2015_000000000025.png") == []
    assert len(index.positions(["25", "000000000025.jpg", "COCO_val2014_000000000025"])) == 3


def test_thousands_of_namesakes_are_found_at_once():
    index, began = ImageIndex([f"{n}/1.jpg" for n in range(3000)], "photos"), time.process_time()
    found, problems = index.search(rf"{n}\1.jpg" for n in range(1000, 4000))
    assert (list(found.values()), len(problems)) == (list(range(1000, 3000)), 1000)
    assert time.process_time() - began < 2  # Comparing every pair takes over ten seconds.


def test_files_are_known_by_content_and_others_are_named_as_what_they_are(tmp_path):
    folder_with(tmp_path, "a.HEIC", "b.jfif", "c.avif", "gone.txt", ".hidden.jpg")
    Image.new("RGB", (4, 4)).save(tmp_path / "download", "JPEG")
    (tmp_path / "scan.dcm").write_bytes(samples.DICOM)
    photos = PhotoFolders(tmp_path)
    assert photos.index.names == ["a.HEIC", "b.jfif", "c.avif", "download"]
    _, problems = photos.index.search(["scan.dcm", "scan", "gone"])
    assert ["scan.dcm is a DICOM file" in each.line for each in problems] == [True, True, False]
    assert [each.missing for each in problems] == [None, None, "gone"]


def test_a_folder_without_photos_says_what_it_has(tmp_path):
    (tmp_path / "IM0001").write_bytes(samples.DICOM)
    with pytest.raises(InputError, match=r"holds no JPEG.*IM0001 \(DICOM\).*Convert"):
        PhotoFolders(tmp_path)


def test_a_mapping_gives_each_id_its_own_file_or_none(tmp_path):
    folder_with(tmp_path, "x")
    photos = PhotoFolders({"1.jpg": tmp_path / "x", "a/1.jpg": tmp_path / "gone"})
    assert photos.path(photos.index.position("1.jpg")) == tmp_path / "x"
    with pytest.raises(InputError, match=r"(?s)a/1\.jpg: not found at .*gone.*1: not found"):
        photos.index.positions(["a/1.jpg", "1"])
