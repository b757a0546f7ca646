"""The features that some questions need, from `images` or `features`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from keras_vqa.backbones.identity import EncoderId
from keras_vqa.console import note
from keras_vqa.errors import InputError, listing
from keras_vqa.features.patched import open_photos
from keras_vqa.features.signatures import check_same_detector
from keras_vqa.features.source import FeatureSource
from keras_vqa.features.store import FeatureStore
from keras_vqa.files import PathLike, as_paths
from keras_vqa.photos import PhotoFolders, Photos

if TYPE_CHECKING:
    from keras_vqa.questions import QuestionSet

Images = Photos | None
Features = FeatureSource | PathLike | Sequence[PathLike] | None


def open_features(
    image_ids: Sequence[str], images: Images, features: Features, encoder: EncoderId
) -> FeatureSource:
    """The features of every image, from photos through `encoder`, or from stores.

    Args:
        images: One or more photo folders, or each image id's file.
        features: One or more stores, or an open source.
    """
    _check_one_source(images, features)
    if images is not None:
        if encoder.is_imported:
            raise InputError(f"This model needs {encoder}, so give `features`, not photos.")
        return open_photos(images, encoder, image_ids)
    source = as_source(features)
    source.index.positions(image_ids)
    return source


def check_features(
    source: FeatureSource, encoder: EncoderId, width: int, signature: str = "", *, model: object
) -> None:
    """Refuse features other than those that a model was trained on.

    Args:
        encoder: With `width` and `signature`, what the source of the training features had.
        model: What to call the model in messages.
    """
    place = source.index.place
    if not source.encoder.matches(encoder) or source.width != width:
        cure = "" if encoder.is_imported else " Give `images`, or extract with those options."
        raise InputError(
            f"{model} needs {encoder} ({width} wide), but {place} holds {source.encoder} "
            f"({source.width} wide).{cure}"
        )
    if signature:
        origin = f"{model} was trained on"
        check_same_detector(
            signature, source.signature(), origin=origin, place=place, encoder=encoder
        )
    if not encoder.is_imported and source.encoder.decoding != encoder.decoding:
        note(
            f"The photos of {model} and of {place} were decoded by different versions. That "
            "matters only for 16-bit photos and those with a colour profile: for such, give the "
            "photos in place of the store."
        )


def skip_missing(
    questions: "QuestionSet", images: Images = None, features: Features = None
) -> "QuestionSet":
    """The questions whose image is there. The others are counted in `skipped`, and in a note.

    A file that is there but cannot be read, and a name that fits two files, stay errors.

    Args:
        images: As in `open_features`. With neither, the questions' own photos are meant.
    """
    if images is None and features is None:
        images = questions.photos or None
    _check_one_source(images, features)
    index = as_source(features).index if images is None else PhotoFolders(images).index
    _, problems = index.search(questions.images)
    missing = dict.fromkeys(each.missing for each in problems if each.missing is not None)
    kept = [question for question in questions if question.image not in missing]
    left_out = len(questions) - len(kept)
    if not left_out:
        return questions
    if not kept:
        lines = listing((problem.line for problem in problems), separator="\n  ")
        raise InputError(
            f"{questions.source}: none of the images is in {index.place}. Check that it is the "
            f"right place:\n  {lines}"
        )
    note(
        f"Leaving out {left_out:,} of {len(questions):,} questions, whose {len(missing):,} "
        f"image(s) are not in {index.place}: {listing(missing, limit=50)}"
    )
    return replace(questions, questions=kept, skipped=questions.skipped + left_out)


def _check_one_source(images: Images, features: Features) -> None:
    if (images is None) == (features is None):
        raise InputError("Give either `images`, a photo folder, or `features`, a feature store.")


def as_source(features: Features) -> FeatureSource:
    """The stores, opened; an open source as it is."""
    return features if isinstance(features, FeatureSource) else FeatureStore(*as_paths(features))
