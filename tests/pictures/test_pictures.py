import numpy as np
import pytest
from PIL import Image

from keras_vqa import InputError
from keras_vqa.features.source import grid_boxes
from keras_vqa.outputs import check_output
from keras_vqa.photos import photo_pixels
from keras_vqa.pictures import attention_maps, draw_answer, save_figure

PHOTO = Image.new("RGB", (90, 90), "grey")
CELLS = grid_boxes(3, 3)
DETECTED = np.array([[0, 0, 0.3, 0.3], [0.4, 0.1, 0.9, 0.3], [0.1, 0.6, 0.5, 0.9]])


def brightness(picture, boxes):
    """At the centre of each box."""
    centres = (45 * (boxes[:, :2] + boxes[:, 2:])).astype(int)
    return np.asarray(picture.convert("L"), float)[centres[:, 1], centres[:, 0]]


@pytest.mark.parametrize("boxes", [CELLS, DETECTED], ids=["grid", "detector"])
def test_even_attention_looks_even_and_a_peak_stands_out(boxes):
    count = len(boxes)
    even = np.linspace(0.9, 1.1, count) / count
    peaked = np.where(np.arange(count) == 1, 0.8, 0.2 / (count - 1))
    flat, sharp = attention_maps(PHOTO, boxes, np.stack([even, peaked], axis=1))
    dull, lit = brightness(flat.picture, boxes), brightness(sharp.picture, boxes)
    assert np.ptp(dull) < 10
    assert dull.max() < lit[1] - 30
    assert np.delete(lit, 1).max() < dull.min()
    assert flat.caption == "Glimpse 1: nearly even, so no place stands out"
    assert sharp.caption == f"Glimpse 2: 80% on the brightest of {count} regions"


def test_there_is_no_map_without_attention_or_boxes():
    attention = np.full((9, 1), 1 / 9)
    for boxes, weights in ((CELLS, None), (None, attention), (0 * CELLS, attention)):
        assert attention_maps(PHOTO, boxes, weights) == []


def test_every_panel_has_a_caption():
    figure = draw_answer(
        "Is it $5 or $6?",
        [("$5", 0.9), ("$6", 0.1)],
        photo=PHOTO,
        boxes=CELLS,
        region_attention=np.eye(9)[:, :1],
        word_attention=[("is", 0.2), ("it", 0.8)],
    )
    assert [axes.get_title() for axes in figure.axes] == [
        "Photo",
        "Attention\n100% on the brightest of 9 regions",
        "Word attention",
        "Answers",
    ]


@pytest.mark.parametrize("name", ["a.png", "a.JPG", "a.svg", "a.pdf"])
def test_a_saved_picture_may_be_replaced_and_another_programs_may_not(tmp_path, name):
    figure = draw_answer("What?", [("this", 1.0)])
    save_figure(figure, tmp_path / name, dpi=20)
    assert check_output(tmp_path / name, "picture") == tmp_path / name
    figure.savefig(tmp_path / name, dpi=20)
    with pytest.raises(InputError, match="overwrite=True"):
        check_output(tmp_path / name, "picture")


@pytest.mark.parametrize("size", [(400, 100), (90, 300)])
@pytest.mark.parametrize("shrink", [0, 0.02])  # A grid, and a detector's boxes.
def test_attention_is_drawn_over_the_bright_region_at_any_aspect_ratio(size, shrink):
    width, height = size
    photo = Image.new("RGB", size)
    photo.paste("white", (width * 3 // 4, height // 4, width, height // 2))
    attention = photo_pixels(photo, 64).reshape(4, 16, 4, 16, 3).mean(axis=(1, 3, 4)).reshape(16, 1)
    boxes = grid_boxes(4, 4) + shrink * np.array([1, 1, -1, -1])
    ((drawn, _),) = attention_maps(Image.new("RGB", size, "grey"), boxes, attention)
    light = np.asarray(drawn.convert("L"), float)
    rows, columns = np.nonzero(light > (light.max() + light.min()) / 2)
    assert (columns.mean() / width, rows.mean() / height) == pytest.approx((7 / 8, 3 / 8), abs=0.03)
