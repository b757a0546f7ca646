"""What `ask` returns."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_vqa.files import PathLike
from keras_vqa.outputs import check_output
from keras_vqa.photos import Photo
from keras_vqa.scoring.rankings import Ranking, as_json


@dataclass(frozen=True)
class Answer:
    """The answers to one question, whether to trust them, and where the model looked.

    Attributes:
        answers: `(answer, confidence)` pairs, best first.
        warnings: A sentence for each reason to doubt the answer.
        boxes: `(regions, 4)`, as shares of the photo's sides.
        region_attention: `(regions, glimpses)`, if the model attends to regions.
        word_attention: `(word, weight)` pairs, if it attends to words.
    """

    question: str
    answers: Ranking
    warnings: list[str]
    photo: Photo | None = field(repr=False)
    boxes: np.ndarray = field(repr=False)
    region_attention: np.ndarray | None = field(repr=False)
    word_attention: list[tuple[str, float]] | None = field(repr=False)

    @property
    def answer(self) -> str:
        """The best answer."""
        return self.answers[0].answer

    @property
    def score(self) -> float:
        """The confidence in the best answer, from 0 to 1."""
        return self.answers[0].score

    @property
    def sure(self) -> bool:
        """Whether the model read the whole question and its choices, and is confident."""
        return not self.warnings

    def to_json(self) -> dict[str, Any]:
        """What `keras-vqa ask --json` prints."""
        return as_json(self.answers, self.warnings)

    def save_picture(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Draw the attention over the photo, beside the answers.

        Args:
            overwrite: Replace a file that is not such a picture. The photo never is.
        """
        from keras_vqa.pictures import save_figure  # Imports Matplotlib.

        target = check_output(path, "picture", inputs=[self.photo], overwrite=overwrite)
        save_figure(self._figure(), target)

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self._figure().savefig(png, format="png")
        return png.getvalue()

    def _figure(self) -> Any:
        from keras_vqa.pictures import draw_answer

        return draw_answer(
            self.question,
            self.answers,
            photo=self.photo,
            boxes=self.boxes,
            region_attention=self.region_attention,
            word_attention=self.word_attention,
        )
