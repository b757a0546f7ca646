"""A run's model card, and the .gitignore that keeps an upload to what may be published."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from keras_vqa import __version__
from keras_vqa.console import note
from keras_vqa.downloads import HUB
from keras_vqa.errors import listing
from keras_vqa.features import EncoderId
from keras_vqa.files import replacing
from keras_vqa.preprocessing import Preprocessor
from keras_vqa.runs.folder import DAMAGE, RunDescription, RunFolder
from keras_vqa.runs.privacy import PUBLISHED_FILES, WITHHELD_FILES
from keras_vqa.settings import OWN_MODEL


class _Terms(NamedTuple):
    licence: str
    caveat: str = ""


_TERMS = {
    r"timm/resnet(18|50|101|152)\.a1_in1k": _Terms("Apache 2.0"),
    r"facebook/dinov2-(small|base|large)": _Terms("Apache 2.0"),
    r"google/siglip(-base-patch16-224|2-base-patch16-384)": _Terms("Apache 2.0"),
    r"Salesforce/blip-vqa-base": _Terms(
        "BSD 3-clause",
        "BLIP was trained on VQA v2 and on Visual Genome, which contains Visual7W. A score on "
        "their questions says nothing about new ones.",
    ),
}
_RULES = {
    "exact": "An answer is right if it equals one of the given answers, ignoring case and spacing.",
    "weighted": "An answer earns the weight that the data gives it.",
    "vqa": "This is VQA accuracy: an answer earns a third for each person who gave it, up to 1.",
    "vizwiz": "This is VizWiz's form of VQA accuracy.",
    "daquar": "As in DAQUAR, an answer is right if it names exactly the given items.",
}
_ASKING = """\
With keras-vqa installed, put this repository's name in place of `OWNER/NAME`, or give the path of
this folder.

```sh
keras-vqa ask hf://OWNER/NAME {photo} "Your question"{flags}
```

```python
import keras_vqa

answer = keras_vqa.load("hf://OWNER/NAME").ask("{photo}", "Your question"{arguments})
print(answer.answer, answer.score, answer.sure, answer.warnings)
```"""


def write_card(
    folder: RunFolder, run: RunDescription, counts: Mapping[str, int] | None = None
) -> None:
    """Write README.md and .gitignore, unless the user has written or edited them.

    The card holds counts, scores and the backbone's public name, and no text from the data.

    Args:
        counts: The training `questions` and `photos`. By default the run's record gives them.
    """
    card, ignore = folder.path / "README.md", folder.path / ".gitignore"
    if _is_replaceable(card):
        body = _card(run, _scores(folder), counts)
        _write(card, f"{body}\n\n{_seal(body)}")
    else:
        note(f"{card} is yours, so it is left as it is. Check any scores that it gives.")
    if not ignore.exists():
        _write_gitignore(ignore)


def _write_gitignore(ignore: Path) -> None:
    known = {*PUBLISHED_FILES, *WITHHELD_FILES}
    if others := sorted({path.name for path in ignore.parent.glob("[!.]*")} - known):
        # It may be a project's folder, whose files git must go on seeing.
        note(
            f"{ignore.parent} holds other files ({listing(others, 3)}), so it gets no .gitignore. "
            f"To publish the run, upload only {', '.join(PUBLISHED_FILES)}."
        )
        return
    lines = ["# Git and the Hugging Face Hub take only the files named here.", "*"]
    _write(ignore, "\n".join([*lines, *(f"!/{name}" for name in (ignore.name, *PUBLISHED_FILES))]))


def _is_replaceable(file: Path) -> bool:
    if not file.exists():
        return True
    if not file.is_file():
        return False
    body, _, last = file.read_text("utf-8", "replace").rstrip("\n").rpartition("\n\n")
    return last == _seal(body)


def _seal(body: str) -> str:
    digest = hashlib.sha256(body.encode()).hexdigest()[:16]
    return f"<!-- keras-vqa rewrites this card until you edit it. {digest} -->"


def _write(file: Path, text: str) -> None:
    with replacing(file) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8")


def _scores(folder: RunFolder) -> dict[str, Any]:
    try:
        return folder.read_scores()
    except DAMAGE:  # `save` writes none.
        return {}


def _card(run: RunDescription, scores: Mapping[str, Any], counts: Mapping[str, int] | None) -> str:
    preprocessor = run.preprocessor
    companion = preprocessor.encoder.companion
    encoders = [preprocessor.encoder, *([companion] if companion else [])]
    header = ["library_name: keras", "pipeline_tag: visual-question-answering", "tags: [keras-vqa]"]
    if bases := [f'"{name}"' for name in map(_repository, encoders) if name]:
        header.append(f"base_model: [{', '.join(bases)}]")
    parts = [
        "\n".join(["---", *header, "---"]),
        "# A visual question answering model",
        f"It answers a question about a photo in a few words. Made with keras-vqa {__version__}.",
        "## How to ask",
        _asking(preprocessor),
        "## Data",
        _bullets(_data(preprocessor, counts)),
        "## Scores",
        _accuracy(scores, preprocessor.vocabulary.scorer),
        "## Backbone and licence",
        "A backbone is the pretrained model that encodes the photos. It is not in this folder.",
        _bullets(map(_backbone, encoders)),
        "The licence of this folder's weights is their owner's to state, and may depend on the "
        "data's.",
        "## Limits",
        _bullets(_limits(run, encoders)),
    ]
    return "\n\n".join(parts)


def _asking(preprocessor: Preprocessor) -> str:
    photo, flags, arguments = "photo.jpg", "", ""
    if not preprocessor.vocabulary.answers:
        flags, arguments = " --choice one --choice another", ', choices=["one", "another"]'
    if preprocessor.encoder.is_imported:
        photo, flags = "IMAGE_ID", f"{flags} --features features.h5"
        arguments += ', features="features.h5"'
    return _ASKING.format(photo=photo, flags=flags, arguments=arguments)


def _data(preprocessor: Preprocessor, counts: Mapping[str, int] | None) -> Iterator[str]:
    record, vocabulary = preprocessor.record, preprocessor.vocabulary
    if counts is None and record is not None and len(record.photos):
        counts = {"questions": len(record.questions), "photos": len(record.photos)}
    if counts:
        yield f"Trained on {counts['questions']:,} questions about {counts['photos']:,} photos."
    else:
        yield "The amount of training data was not recorded."
    answers = f" and {len(vocabulary.answers):,} answers" * bool(vocabulary.answers)
    yield f"Its vocabularies hold {len(vocabulary.words[2:]):,} words{answers} from that data."


def _accuracy(scores: Mapping[str, Any], scorer: str) -> str:
    if "interval" not in scores:
        return "None were measured. `keras-vqa evaluate` scores it on questions of your own."
    if "folds" in scores:
        kind = "Cross-validation"
        meaning = (
            "Each question was answered by a model that was trained in the same way, without "
            "that question's share of the data."
        )
    elif "epoch" in scores:
        kind = "Validation"
        meaning = "These questions also chose the epoch to keep, so the score may be a little high."
    else:
        kind, meaning = "Test", "These questions had no part in choosing the model."
    low, high = scores["interval"]
    sentences = [
        _RULES.get(scorer, ""),
        meaning,
        "The interval is how far the score could move on other photos of the same kind.",
    ]
    if seen := scores.get("trained_on", {}).get("photos"):
        sentences.append(
            f"**It was trained on {seen:,} of these photos: expect less on new ones.**"
        )
    return (
        "| Data | Questions | Accuracy | 95 % interval |\n|---|---|---|---|\n"
        f"| {kind} | {scores['questions']:,} | {scores['accuracy']:.1f} % "
        f"| {low:.1f} to {high:.1f} |\n\n{' '.join(filter(None, sentences))}"
    )


def _backbone(encoder: EncoderId) -> str:
    if encoder.is_imported:
        return (
            f"Imported features named {_as_text(encoder.name)}. The model cannot read a photo, "
            "and needs a store of features from the same source, under that source's licence."
        )
    size = f"at {encoder.resolution} pixels"
    if encoder.folder or encoder.name.startswith("local-"):
        return f"A backbone of the owner's own, {size}. Nobody can encode a photo without it."
    name = _as_text(encoder.name)
    if repository := _repository(encoder):
        name = f"[{_as_text(repository)}](https://huggingface.co/{repository})"
    revision = f", revision {_as_text(encoder.revision)}" if encoder.revision else ""
    licence = terms.licence if (terms := _terms(encoder)) else "see its publisher's page"
    return f"{name}{revision}, {size}, downloaded on first use. Licence: {licence}."


def _limits(run: RunDescription, encoders: list[EncoderId]) -> Iterator[str]:
    preprocessor = run.preprocessor
    yield "On photos or questions unlike its training data it can be confident and wrong."
    yield "It carries the biases of that data and of its backbone."
    limit = preprocessor.sizes.get("words", preprocessor.settings.words.limit)
    yield f"It reads the first {limit} words of a question."
    if not preprocessor.vocabulary.answers:
        yield "It only picks among choices that come with the question."
    if run.temperature == 1:
        yield "Its confidences are not calibrated: they need not be the chance of being right."
    yield "Where `sure` is false, `warnings` says why the answer should not be trusted."
    if preprocessor.settings.model.family == OWN_MODEL:
        yield "Its owner designed the model. Any layers of theirs must be imported to load it."
    yield from (terms.caveat for terms in map(_terms, encoders) if terms and terms.caveat)


def _repository(encoder: EncoderId) -> str | None:
    found = re.fullmatch(rf"{HUB}([\w.-]+/[\w.-]+)", encoder.name, re.ASCII)
    return found[1] if found and not encoder.is_imported else None


def _terms(encoder: EncoderId) -> _Terms | None:
    name = _repository(encoder) or ""
    return next((terms for pattern, terms in _TERMS.items() if re.fullmatch(pattern, name)), None)


def _bullets(lines: Iterator[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _as_text(text: str) -> str:
    """A code span, in which Markdown and HTML mean nothing."""
    return "`" + " ".join(text.replace("`", "'").split()) + "`"
