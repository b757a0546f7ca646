"""Text vectors in the space of a backbone's image features."""

import hashlib
from collections.abc import Sequence

import numpy as np

from keras_vqa.backbones.cache import backbone_cache, check_writable, read_entry, write_entry
from keras_vqa.backbones.hub import backbone_folder, loading
from keras_vqa.backbones.identity import EncoderId
from keras_vqa.backbones.siglip import SiglipTexts, is_siglip
from keras_vqa.console import note, progress_bar
from keras_vqa.text import tokenize

_TEXTS_PER_BATCH = 16


def text_vectors(encoder: EncoderId, texts: Sequence[str]) -> np.ndarray | None:
    """`(texts, width)`, cached as photos are; None if the backbone has no text tower."""
    encoder = encoder.companion or encoder
    folder = backbone_folder(encoder)
    if folder is None or not is_siglip(folder):
        return None
    texts, cache = [" ".join(tokenize(text)) for text in texts], backbone_cache(encoder) / "texts"
    files = {text: cache / f"{hashlib.sha256(text.encode()).hexdigest()}.npy" for text in texts}
    vectors = {text: read_entry(file) for text, file in files.items()}
    if new := [text for text, vector in vectors.items() if vector is None]:
        check_writable(cache)
        note(f"Encoding {len(new):,} words and answers")
        with loading(encoder):
            tower = SiglipTexts(folder, new)
        with progress_bar("Texts", len(new)) as advance:
            for start in range(0, len(new), _TEXTS_PER_BATCH):
                batch = new[start : start + _TEXTS_PER_BATCH]
                places = (start + np.arange(_TEXTS_PER_BATCH)) % len(new)  # One shape for XLA.
                for text, vector in zip(batch, tower(places), strict=False):
                    vectors[text] = vector
                    write_entry(files[text], vector)
                advance(len(batch))
    return np.array([vectors[text] for text in texts])
