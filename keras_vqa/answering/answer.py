"""What `ask` returns."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_vqa.files import PathLike, replacing
from keras_vqa.photos import Photo
from keras_vqa.scoring import Ranking


@dataclass(frozen=True)
class Answer:
    """The answers to one question, and where the model looked.

    Attributes:
        answers: `(answer, score)` pairs, best first.
        boxes: `(regions, 4)`, as shares of the photo's sides.
        region_attention: `(regions, glimpses)`, if the model attends to regions.
        word_attention: `(word, weight)` pairs, if it attends to words.
    """

    question: str
    answers: Ranking
    photo: Photo | None = field(repr=False)
    boxes: np.ndarray = field(repr=False)
    region_attention: np.ndarray | None = field(repr=False)
    word_attention: list[tuple[str, float]] | None = field(repr=False)

    @property
    def answer(self) -> str:
        return self.answers[0].answer

    @property
    def score(self) -> float:
        return self.answers[0].score

    def to_json(self) -> dict[str, Any]:
        return {"answers": [candidate._asdict() for candidate in self.answers]}

    def save_picture(self, path: PathLike) -> None:
        """Draw the attention over the photo, beside the answers."""
        from keras_vqa.pictures import draw_answer  # Imports Matplotlib.

        with replacing(path) as temporary:
            draw_answer(self).savefig(temporary)

    def _repr_png_(self) -> bytes:
        from keras_vqa.pictures import draw_answer

        png = io.BytesIO()
        draw_answer(self).savefig(png, format="png")
        return png.getvalue()
