"""Telling the user what a pretrained VQA model will cost, before the work."""

import time

import numpy as np
from rich.filesize import decimal

from keras_vqa.backbones.identity import BACKBONES, EncoderId
from keras_vqa.backbones.readers import reader_sizes
from keras_vqa.console import note
from keras_vqa.files import cache_folder
from keras_vqa.questions import QuestionSet
from keras_vqa.training.devices import visible_gpus

_DOWNLOADS = {
    BACKBONES["blip-vqa-base"]: 1.54e9,
    BACKBONES["siglip-base"]: 0.81e9,
    BACKBONES["siglip2-base"]: 1.54e9,
}
# Operations that NumPy's matrix product would do in the same time, training included.
_PER_PATCH, _PER_QUESTION = 0.11e9, 6.5e9


def forecast(encoder: EncoderId, sets: list[QuestionSet]) -> None:
    """Print the download, and the time and disk that these questions need if none is cached."""
    photos, questions = len({image for each in sets for image in each.images}), sum(map(len, sets))
    sizes, line = reader_sizes(encoder), f"Starting from {encoder.folder or encoder.short_name}"
    if download := sum(_DOWNLOADS.get(tower.name, 0) for tower in encoder.towers):
        line += f", which is a download of {decimal(int(download))} the first time"
    patches = 1 + (encoder.resolution // sizes.patch_side) ** 2
    disk = 2 * photos * patches * sizes.patch + 4 * questions * sizes.states * sizes.state
    line += f". {photos:,} photos and {questions:,} questions take "
    if not visible_gpus():
        # A companion about doubles the work: its tower is as large, and its ensemble is slow.
        work = len(encoder.towers) * (photos * patches * _PER_PATCH + questions * _PER_QUESTION)
        minutes = 2 + work / _operations_a_second() / 60
        line += f"about {minutes:,.0f} minutes on this CPU, and "
    note(
        f"{line}{decimal(disk)} in {cache_folder()}; less for what is there already. "
        "The quick way is `preset='small'`."
    )


def _operations_a_second(side: int = 768) -> float:
    matrix, seconds = np.ones((side, side), "float32"), []
    for _ in range(5):
        began = time.perf_counter()
        matrix @ matrix
        seconds.append(time.perf_counter() - began)
    return 2 * side**3 / min(seconds)
