"""A first table of labels for photos that have none, for a person to correct."""

import os
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from keras_vqa.console import note, silenced
from keras_vqa.errors import InputError, listing
from keras_vqa.features import Features, FeatureSource, FeatureStore, Images
from keras_vqa.files import PathLike, as_paths
from keras_vqa.outputs import check_output
from keras_vqa.photos import PhotoFolders
from keras_vqa.questions import Question, QuestionSet
from keras_vqa.scoring.results import TRUST_COLUMNS, Doubting, Ranking, trust_cells, write_csv

if TYPE_CHECKING:
    from keras_vqa.answering import Run

# Unlike those of predictions, so that no command takes a draft for a file that it may replace.
_HEADER = ("image", "question", "answer", "confidence", *TRUST_COLUMNS, "other_guesses")


def draft(
    run: "Run | PathLike | Sequence[Run | PathLike]",
    questions: str | Sequence[str],
    out: PathLike,
    *,
    images: Images = None,
    features: Features = None,
    top: int = 3,
    overwrite: bool = False,
    verbose: int = 1,
) -> Path:
    """Ask the same questions about every photo, and write a CSV to correct and give to `train`.

    Args:
        run: A run, its folder or `hf://owner/name`; or several, to average.
        questions: The questions' text.
        features: A feature store, in place of `images`.
        top: Guesses for each question. The best is its `answer`.
        overwrite: Replace an existing file, and any corrections in it.
        verbose: 0 prints nothing.

    Example:
        ```python
        keras_vqa.draft("run", ["What is on the table?"], "draft.csv", images="photos")
        ```
    """
    from keras_vqa.answering import Run, predict_together  # Imports Keras.

    with silenced(not verbose):
        check_draft_path(out, [images, features], overwrite)
        asked = about_every_photo(questions, images, features)
        given = [run] if isinstance(run, Run | str | os.PathLike) else run
        runs = [each if isinstance(each, Run) else Run(each) for each in given]
        rankings = predict_together(runs, asked, images=images, features=features, top=top)
        write_draft(out, asked, rankings, runs)
    return Path(out)


def check_draft_path(path: PathLike, inputs: Iterable[Any], overwrite: bool) -> None:
    """Refuse any existing file, since nothing shows whether a person has checked its rows."""
    if Path(path).suffix.lower() != ".csv":
        raise InputError(f"The name of a draft must end in .csv. Received: {path}")
    target = check_output(path, "results", inputs=inputs, overwrite=True)
    if not overwrite and target.exists() and target.stat().st_size:
        raise InputError(
            f"{path} exists, and may hold your corrections. Choose another name, or pass "
            "`overwrite=True` to replace it."
        )


def about_every_photo(
    texts: str | Sequence[str], images: Images, features: Features
) -> QuestionSet:
    """Each question about each photo, with a photo's questions together."""
    texts = list(dict.fromkeys(map(str.strip, [texts] if isinstance(texts, str) else texts)))
    if not texts:
        raise InputError("No questions were given.")
    if images is not None:
        names = PhotoFolders(images).index.names
    elif isinstance(features, FeatureSource):
        names = features.index.names
    elif features is not None:
        with FeatureStore(*as_paths(features)) as store:
            names = store.index.names
    else:
        raise InputError("Give the photos to ask about, as `images` or `features`.")
    # Python keeps a name's undecodable bytes as surrogates, which no table can hold.
    if garbled := [ascii(t) for t in (*names, *texts) if t != t.encode(errors="replace").decode()]:
        raise InputError(f"These are not valid UTF-8. Rename or retype them: {listing(garbled)}")
    pairs = enumerate(product(names, texts))
    return QuestionSet([Question(n, name, text) for n, (name, text) in pairs], source="the draft")


def write_draft(
    path: PathLike, questions: QuestionSet, rankings: Sequence[Ranking], runs: Sequence[Doubting]
) -> None:
    """Write the table, with each question's best guess as its answer."""

    def row(question: Question, ranking: Ranking) -> list[str]:
        best, *others = ranking
        # A table's cells lose their outer spaces, and a file's name may start with one.
        image = f"./{question.image}" if question.image[0].isspace() else question.image
        guesses = "; ".join(f"{answer} ({score:.0%})" for answer, score in others)
        trust = trust_cells(runs, question, ranking)
        return [image, question.text, best.answer, f"{best.score:.4f}", *trust, guesses]

    write_csv(path, _HEADER, map(row, questions, rankings))
    note(f"Correct the answer column of {path}, and give it to `train` with the same photos.")
