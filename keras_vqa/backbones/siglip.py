"""SigLIP (Zhai et al., 2023) and SigLIP 2 from Transformers checkpoints, which keras-hub cannot
convert. Image and text vectors lie in one space, so a region can be compared with an answer's text.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vqa.backbones.grids import cell_shares, resize_positions
from keras_vqa.backbones.transformer import Checkpoint
from keras_vqa.layers.common import Tensor

Read = Callable[[str], np.ndarray]

# A checkpoint's config leaves out what equals these.
_USUAL_SIZES = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
}


def is_siglip(folder: Path) -> bool:
    """Whether a backbone's folder holds a Transformers checkpoint of SigLIP."""
    return (folder / "config.json").exists() and _config(folder).get("model_type") == "siglip"


class SiglipImages:
    """The image tower, at any resolution that is a multiple of its patches' side."""

    def __init__(self, folder: Path, resolution: int) -> None:
        import keras_hub

        read = _reader(folder, "vision_model")
        kernel = read("embeddings.patch_embedding.weight").transpose(2, 3, 1, 0)
        self.side = resolution // len(kernel)
        self._tower = tower = keras_hub.models.SigLIPVisionEncoder(
            patch_size=len(kernel),
            image_shape=(resolution, resolution, 3),
            **_sizes(folder, "vision_config"),
        )
        embedding = tower.embedding
        embedding.patch_embedding.set_weights([kernel, read("embeddings.patch_embedding.bias")])
        positions = resize_positions(read("embeddings.position_embedding.weight"), self.side)
        embedding.position_embedding.set_weights([positions])
        _copy_blocks(tower, read)
        _copy(tower.post_layer_norm, read, "post_layernorm")

        head = tower.head
        head.probe.assign(read("head.probe"))
        joined = (
            np.split(read(f"head.attention.in_proj_{kind}"), 3) for kind in ("weight", "bias")
        )
        parts = [part.T for pair in zip(*joined, strict=True) for part in pair]
        _assign(head.attention, [*parts, *_pair(read, "head.attention.out_proj")])
        _copy(head.layer_norm, read, "head.layernorm")
        _copy(head.mlp, read, "head.mlp.fc1", "head.mlp.fc2")

    def __call__(self, pixels: Tensor, side: int) -> tuple[Tensor, Tensor]:
        """`side`² regions and the pooled vector, of unit length and in the text's space.

        A region is what the tower's own pooling gives when it may look only at that region's
        patches.
        """
        tower, head = self._tower, self._tower.head
        patches = keras.Model(tower.input, tower.post_layer_norm.output)({"images": pixels})
        members = np.vstack([cell_shares(self.side, n) > 0 for n in (1, side)])
        blank = ops.zeros_like(patches[:, :1])
        probes = ops.repeat(blank, len(members), axis=1) + head.probe.numpy()
        visible = ops.logical_or(ops.cast(blank[..., :1], "bool"), members)
        seen = head.attention(probes, patches, attention_mask=visible)
        seen = ops.normalize(seen + head.mlp(head.layer_norm(seen)))
        return seen[:, 1:], seen[:, 0]


class SiglipTexts:
    """The text tower, for some texts of lower-case words without punctuation.

    It holds the vectors of their pieces alone. All of SigLIP 2's would take 0.8 GB.
    """

    def __init__(self, folder: Path, texts: Sequence[str]) -> None:
        import keras_hub

        read = _reader(folder, "text_model")
        positions = read("embeddings.position_embedding.weight")
        used, ids = np.unique(_piece_ids(folder, texts, len(positions)), return_inverse=True)
        words, self._ids = read("embeddings.token_embedding.weight")[used], ids.astype("int32")
        self._tower = tower = keras_hub.models.SigLIPTextEncoder(
            vocabulary_size=len(words),
            embedding_dim=words.shape[1],
            max_sequence_length=len(positions),
            projection_dim=len(read("head.bias")),
            **_sizes(folder, "text_config"),
        )
        tower.embedding.token_embedding.set_weights([words])
        tower.embedding.position_embedding.set_weights([positions])
        _copy_blocks(tower, read)
        _copy(tower.post_layer_norm, read, "final_layer_norm")
        _copy(tower.head, read, "head")
        tower.jit_compile = True

    def __call__(self, places: np.ndarray) -> np.ndarray:
        """The vectors of the texts at those places."""
        return self._tower.predict_on_batch({"token_ids": self._ids[places]})


def _piece_ids(folder: Path, texts: Sequence[str], length: int) -> np.ndarray:
    """The tower reads its last position, so every text is padded in full, as in its training."""
    from sentencepiece import SentencePieceProcessor

    is_first = (folder / "spiece.model").exists()  # SigLIP 2 has another file, and other padding.
    pieces = SentencePieceProcessor(str(folder / f"{'spiece' if is_first else 'tokenizer'}.model"))
    ids = np.full((len(texts), length), pieces.eos_id() if is_first else pieces.pad_id())
    for row, text in zip(ids, texts, strict=True):
        given = [*pieces.encode(text)[: length - 1], pieces.eos_id()]
        row[: len(given)] = given
    return ids


def _config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_bytes())


def _sizes(folder: Path, tower: str) -> dict[str, Any]:
    given = _USUAL_SIZES | _config(folder)[tower]
    names = ("hidden_dim", "num_layers", "num_heads", "intermediate_dim")
    sizes = {ours: given[theirs] for ours, theirs in zip(names, _USUAL_SIZES, strict=True)}
    return sizes | {"dtype": "float32"}


def _reader(folder: Path, tower: str) -> Read:
    return (Checkpoint(folder / "model.safetensors") / tower).__getitem__


def _copy_blocks(tower: Any, read: Read) -> None:
    for number, block in enumerate(tower.encoder_layers):
        at = f"encoder.layers.{number}"
        _copy(block.self_attn, read, *(f"{at}.self_attn.{x}_proj" for x in ("q", "k", "v", "out")))
        _copy(block.mlp, read, f"{at}.mlp.fc1", f"{at}.mlp.fc2")
        _copy(block.layer_norm1, read, f"{at}.layer_norm1")
        _copy(block.layer_norm2, read, f"{at}.layer_norm2")


def _copy(layer: keras.layers.Layer, read: Read, *names: str) -> None:
    _assign(layer, [array for name in names for array in _pair(read, name)])


def _pair(read: Read, name: str) -> list[np.ndarray]:
    return [read(f"{name}.weight").T, read(f"{name}.bias")]


def _assign(layer: keras.layers.Layer, arrays: Sequence[np.ndarray]) -> None:
    for weight, array in zip(layer.weights, arrays, strict=True):
        weight.assign(array.reshape(weight.shape))  # Keras gives attention heads an axis.
