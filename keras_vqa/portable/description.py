"""What an export says of itself, beside its graphs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from keras_vqa.errors import InputError

DESCRIPTION_FILE = "export.json"
TOKENIZER_FILE = "tokenizer.json"
TOWERS = ("photo", "companion")  # The graphs that take pixels.
READER = "reader_"  # Starts the name of each of a pretrained VQA model's other graphs.


@dataclass(frozen=True)
class Description:
    """The content of export.json.

    Attributes:
        exported_by: The package and its version.
        graphs: Each graph's file, by its name.
        decoding: The rule that photos are decoded by.
        towers: For each graph that takes pixels, the arguments of `square_pixels`.
        grid: For a pretrained VQA model's patches, the side that they are averaged down to.
        signature, vocabulary, pieces, blend: The arguments of the classes of those names.
        feature_width: The width of a region.
        questions_per_call: How many the `question` graph is given at once.
        top: The number of answers, unless another is asked for.
        files: Everything that was written, with the SHA-256 of what a user may have edited.
    """

    exported_by: str
    graphs: dict[str, str]
    decoding: int
    towers: dict[str, dict[str, Any]]
    grid: int | None
    signature: dict[str, Any]
    word_limit: int
    feature_width: int
    questions_per_call: int
    top: int
    pieces: dict[str, int] | None
    blend: list[float] | None
    vocabulary: dict[str, Any]
    files: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Description":
        try:
            return cls(**json.loads((folder / DESCRIPTION_FILE).read_bytes()))
        except (ValueError, TypeError):
            raise InputError(
                f"{folder / DESCRIPTION_FILE} is damaged. Copy the whole export, or export again."
            ) from None

    def write(self, folder: Path) -> None:
        text = json.dumps(asdict(self), indent=1, ensure_ascii=False)
        (folder / DESCRIPTION_FILE).write_text(text + "\n", "utf-8")
