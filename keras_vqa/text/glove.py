"""GloVe's text format, streamed."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from keras_vqa.compression import open_file
from keras_vqa.errors import InputError
from keras_vqa.files import PathLike


def read_glove(path: PathLike, words: Iterable[str]) -> dict[str, np.ndarray]:
    """The vectors of those `words` that the file has. The first of two equal tokens wins."""
    wanted = {word.encode(): word for word in words}
    vectors: dict[str, np.ndarray] = {}
    width = 0
    if not Path(path).is_file():
        raise InputError(f"The GloVe file {path} does not exist.")
    with open_file(path) as file:
        for number, line in enumerate(file, 1):
            if not width:
                line = line.removeprefix(b"\xef\xbb\xbf")
                fields = line.split()
                if len(fields) < 2 or (len(fields) == 2 and fields[0].isdigit()):
                    continue  # word2vec's "count width" header.
                width = len(fields) - 1
            if line[: line.find(b" ")] not in wanted:
                continue
            # Some tokens hold spaces, so the numbers are counted from the right.
            token, *values = line.rstrip().rsplit(b" ", width)
            if token in wanted:
                vectors[wanted.pop(token)] = _vector(values, width, f"{path}, line {number}")
    if not vectors:
        raise InputError(
            f"{path} has none of the questions' words. Give one of GloVe's .txt files."
        )
    return vectors


def _vector(values: list[bytes], width: int, place: str) -> np.ndarray:
    try:
        vector = np.array([float(value) for value in values], "float32")
    except ValueError:
        vector = np.array([])
    if len(vector) != width or not np.isfinite(vector).all():
        raise InputError(f"{place}: expected a word and {width} numbers.")
    return vector
