"""Text vectors in the space of an encoder's image features."""

import hashlib
from collections.abc import Sequence

import numpy as np

from keras_vqa.backbones.hub import encoder_folder
from keras_vqa.backbones.identity import EncoderId
from keras_vqa.backbones.siglip import SiglipTexts, is_siglip
from keras_vqa.console import note, progress_bar
from keras_vqa.features.extraction import encoder_cache
from keras_vqa.files import replacing
from keras_vqa.text import tokenize

_TEXTS_PER_BATCH = 16


def text_vectors(encoder: EncoderId, texts: Sequence[str]) -> np.ndarray | None:
    """`(texts, width)`, cached as photos are; None if the encoder has no text tower."""
    folder = encoder_folder(encoder)
    if folder is None or not is_siglip(folder):
        return None
    texts, cache = [" ".join(tokenize(text)) for text in texts], encoder_cache(encoder) / "texts"
    files = {text: cache / f"{hashlib.sha256(text.encode()).hexdigest()}.npy" for text in texts}
    if new := [text for text, file in files.items() if not file.exists()]:
        note(f"Encoding {len(new):,} words and answers")
        tower = SiglipTexts(folder)
        with progress_bar("Texts", len(new)) as advance:
            for start in range(0, len(new), _TEXTS_PER_BATCH):
                batch = new[start : start + _TEXTS_PER_BATCH]
                full = batch + [""] * (_TEXTS_PER_BATCH - len(batch))  # One shape for XLA.
                for text, vector in zip(batch, tower(full), strict=False):
                    with replacing(files[text]) as temporary:
                        np.save(temporary, vector)
                advance(len(batch))
    return np.stack([np.load(files[text]) for text in texts])
