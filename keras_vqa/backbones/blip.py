"""BLIP-VQA (Li et al., 2022) from a Transformers checkpoint, which keras-hub cannot convert.

An image tower makes patches. A question encoder attends to those, and an answer decoder to the
encoder's states. Texts lie end to end in one sequence, so nothing is spent on padding.
"""

import json
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from tokenizers import Tokenizer

from keras_vqa.backbones.grids import resize_positions
from keras_vqa.backbones.readers import ReaderSizes
from keras_vqa.backbones.transformer import (
    Checkpoint,
    Frozen,
    Linear,
    Norm,
    attend,
    gelu,
    split_heads,
)
from keras_vqa.layers.common import Tensor
from keras_vqa.reading.reader import Pieces, Tensors


def image_tower(folder: Path, resolution: int) -> keras.layers.Layer:
    """Scaled pixels to `(batch, 1 + patches, width)`, at any multiple of a patch's side."""
    return ImageTower(folder, resolution)


class _Sizes:
    def __init__(self, folder: Path, tower: str) -> None:
        given = _config(folder)[f"{tower}_config"]
        self.width, self.depth = given["hidden_size"], given["num_hidden_layers"]
        self.heads, self.epsilon = given["num_attention_heads"], given["layer_norm_eps"]
        self.head_size = self.width // self.heads


def _config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_bytes())


def _checkpoint(folder: Path) -> Checkpoint:
    return Checkpoint(folder / "model.safetensors")


class ImageTower(Frozen):
    def __init__(self, folder: Path, resolution: int) -> None:
        super().__init__()
        source, self.sizes = _checkpoint(folder) / "vision_model", _Sizes(folder, "vision")
        given = source / "embeddings"
        kernel = given["patch_embedding.weight"].transpose(2, 3, 1, 0)
        self.patch, self.side = len(kernel), resolution // len(kernel)
        self.kernel = self.hold(kernel.reshape(-1, self.sizes.width))
        positions = given["position_embedding"][0]
        first = positions[:1] + given["class_embedding"][0]
        rest = resize_positions(positions[1:], self.side) + given["patch_embedding.bias"]
        self.offsets = self.hold(np.vstack([first, rest]))
        self.blocks = [
            ImageBlock(source / "encoder.layers" / at, self.sizes, 1 + self.side**2)
            for at in range(self.sizes.depth)
        ]
        self.norm = Norm(source / "post_layernorm", self.sizes.epsilon)

    def call(self, pixels: Tensor) -> Tensor:
        side, patch, width = self.side, self.patch, self.sizes.width
        whole = pixels[:, : side * patch, : side * patch]
        cut = ops.swapaxes(ops.reshape(whole, (-1, patch, side, patch * 3)), 1, 2)
        rows = ops.matmul(ops.reshape(cut, (-1, patch * patch * 3)), self.kernel)
        rows = ops.pad(ops.reshape(rows, (-1, side**2, width)), ((0, 0), (1, 0), (0, 0)))
        rows = ops.reshape(rows + self.offsets, (-1, width))
        for block in self.blocks:
            rows = block(rows)
        return ops.reshape(self.norm(rows), (-1, 1 + side**2, width))

    def compute_output_shape(self, shape: Any) -> Any:
        return (shape[0], 1 + self.side**2, self.sizes.width)


class ImageBlock(Frozen):
    def __init__(self, source: Checkpoint, sizes: _Sizes, length: int) -> None:
        super().__init__()
        self.sizes, self.length = sizes, length
        self.norms = [Norm(source / f"layer_norm{at}", sizes.epsilon) for at in (1, 2)]
        self.split, self.join = (Linear(source / "self_attn" / x) for x in ("qkv", "projection"))
        self.widen, self.narrow = (Linear(source / "mlp" / x) for x in ("fc1", "fc2"))

    def call(self, rows: Tensor) -> Tensor:
        parts = self.split(self.norms[0](rows))
        parts = split_heads(parts, self.sizes.heads, self.sizes.head_size, self.length)
        rows = rows + self.join(attend(*ops.unstack(parts, 3))[0])
        return rows + self.narrow(gelu(self.widen(self.norms[1](rows))))


class Memory(Frozen):
    """What a text tower attends to, as the keys and values of each of its layers in turn."""

    def __init__(self, source: Checkpoint, sizes: _Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        layers = (
            source / "encoder.layer" / at / "crossattention.self" for at in range(sizes.depth)
        )
        self.projections = [Linear(layer / "key", layer / "value") for layer in layers]

    def call(self, inputs: Tensors) -> Tensors:
        (rows,), heads, size = inputs.values(), self.sizes.heads, self.sizes.head_size
        pairs = (split_heads(project(rows), heads, size) for project in self.projections)
        parts = (part for pair in pairs for part in ops.unstack(pair, 2))
        return {f"memory_{at}": part for at, part in enumerate(parts)}


class TextBlock(Frozen):
    def __init__(self, source: Checkpoint, sizes: _Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.split = Linear(*(source / "attention.self" / x for x in ("query", "key", "value")))
        self.query = Linear(source / "crossattention.self.query")
        self.widen = Linear(source / "intermediate.dense")
        outputs = [source / x for x in ("attention.output", "crossattention.output", "output")]
        self.joins = [Linear(output / "dense") for output in outputs]
        self.norms = [Norm(output / "LayerNorm", sizes.epsilon) for output in outputs]

    def call(
        self, rows: Tensor, visible: Tensor, keys: Tensor, values: Tensor, readable: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        heads, size = self.sizes.heads, self.sizes.head_size
        parts = split_heads(self.split(rows), heads, size)
        own, _ = attend(parts[0], parts[1], parts[2], visible)
        rows = self.norms[0](rows + self.joins[0](own))
        seen, weights = attend(
            split_heads(self.query(rows), heads, size)[0], keys, values, readable
        )
        rows = self.norms[1](rows + self.joins[1](seen))
        return self.norms[2](rows + self.joins[2](gelu(self.widen(rows)))), weights


class TextTower(Frozen):
    """Returns each layer's states, and its attention on the memory."""

    def __init__(self, source: Checkpoint, sizes: _Sizes) -> None:
        super().__init__()
        given = source / "embeddings"
        self.pieces = self.hold(given["word_embeddings.weight"])
        self.positions = self.hold(given["position_embeddings.weight"])
        self.norm = Norm(given / "LayerNorm", sizes.epsilon)
        self.blocks = [TextBlock(source / "encoder.layer" / at, sizes) for at in range(sizes.depth)]

    def call(
        self, inputs: Tensors, visible: Tensor, readable: Tensor | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        rows = ops.take(self.pieces, inputs["pieces"], axis=0)
        rows = rows + ops.take(self.positions, inputs["positions"], axis=0)
        rows, states, attention = self.norm(rows), [], []
        for at, block in enumerate(self.blocks):
            keys, values = inputs[f"memory_{2 * at}"], inputs[f"memory_{2 * at + 1}"]
            rows, weights = block(rows, visible, keys, values, readable)
            states.append(rows)
            attention.append(weights)
        return states, attention


class QuestionEncoder(Frozen):
    """Gives, at each piece, its last `states`, two as its `summary`, and its `attention` on the
    patches in the layers that find what a question is about: the 8th to the 10th of 12."""

    def __init__(self, folder: Path, sizes: _Sizes) -> None:
        super().__init__()
        self.tower = TextTower(_checkpoint(folder) / "text_encoder", sizes)

    def call(self, inputs: Tensors) -> Tensors:
        texts = inputs["texts"]
        visible = ops.equal(texts[:, None], texts[None])
        states, attention = self.tower(inputs, visible)
        looking = range(len(states) * 7 // 12, len(states) * 7 // 12 + 1 + len(states) // 6)
        flow: Tensor = sum(_flow(attention[at], inputs, at) for at in looking)
        return {
            "states": states[-1],
            "summary": ops.stack([states[2 * len(states) // 3 - 1], states[-1]], axis=1),
            "attention": flow[:, 1:],
        }


def _flow(weights: Tensor, inputs: Tensors, layer: int) -> Tensor:
    """How much each piece takes from each patch (Kobayashi et al., 2020).

    The bare weights would mislead: a head with nothing to find rests on patches of no value.
    """
    values = inputs[f"memory_{2 * layer + 1}"]
    sizes = ops.sqrt(ops.sum(ops.square(values), axis=-1))
    return ops.sum(weights * sizes[:, :, None], axis=(0, 1))


class AnswerDecoder(Frozen):
    """Gives, at each piece, the `best` next one with its `best_log_probability`, the
    `next_log_probability` of the one that does follow, and three states as its `summary`."""

    def __init__(self, folder: Path, sizes: _Sizes) -> None:
        super().__init__()
        source = _checkpoint(folder) / "text_decoder"
        self.tower, head = TextTower(source / "bert", sizes), source / "cls.predictions"
        self.transform = Linear(head / "transform.dense")
        self.norm = Norm(head / "transform.LayerNorm", sizes.epsilon)
        embeddings, biases = output_layer(folder)
        self.kernel, self.bias = self.hold(embeddings.T), self.hold(biases)
        self.is_end = np.arange(len(biases)) == _config(folder)["text_config"]["sep_token_id"]

    def call(self, inputs: Tensors) -> Tensors:
        texts, positions = inputs["texts"], inputs["positions"]
        visible = ops.logical_and(
            ops.equal(texts[:, None], texts[None]),
            ops.greater_equal(positions[:, None], positions[None]),
        )
        readable = ops.equal(inputs["owners"][:, None], inputs["state_owners"][None])
        states, _ = self.tower(inputs, visible, readable)
        final = self.norm(gelu(self.transform(states[-1])))
        logits = ops.matmul(final, self.kernel) + self.bias
        total = ops.logsumexp(logits, axis=-1, keepdims=True)
        # An answer is never empty.
        is_barred = ops.logical_and(ops.equal(positions, 0)[:, None], self.is_end)
        allowed = ops.where(is_barred, -1e4, logits)
        best_logit, best = ops.top_k(allowed, 1)  # No converter takes Keras's argmax.
        following = ops.concatenate([inputs["pieces"][1:], inputs["pieces"][:1]])[:, None]
        return {
            "best": best[:, 0],
            "best_log_probability": (best_logit - total)[:, 0],
            "next_log_probability": (ops.take_along_axis(logits, following, 1) - total)[:, 0],
            "summary": ops.stack([final, states[-1], states[len(states) // 2 - 1]], axis=1),
        }


def output_layer(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's vector and bias, which score it against a reading's first state."""
    source = _checkpoint(folder) / "text_decoder"
    return source["bert.embeddings.word_embeddings.weight"], source["cls.predictions.bias"]


def sizes_of(folder: Path) -> ReaderSizes:
    vision, text = (_config(folder)[f"{tower}_config"] for tower in ("vision", "text"))
    resolution, side, width = (vision[key] for key in ("image_size", "patch_size", "hidden_size"))
    return ReaderSizes(resolution, side, width, states=5, state=text["hidden_size"])


def word_pieces(folder: Path) -> Pieces:
    """The tokeniser, and the marks around a text.

    A question starts with [CLS], as in Transformers. The authors' [ENC] scores the same.
    """
    config = _config(folder)["text_config"]
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    start = tokenizer.compile().get_vocab()["[CLS]"]
    return Pieces(tokenizer, start, config["bos_token_id"], config["sep_token_id"])


def text_graphs(folder: Path, resolution: int) -> dict[str, keras.Model]:
    """All but the image tower, as models from a dict of tensors to another. None has a batch axis.

    | Graph | Takes | Gives |
    |---|---|---|
    | `photo` | `patches` | `memory_0`...: each encoder layer's keys and values |
    | `question` | Those, and `pieces`, `positions` and `texts` | `states`, `summary`, `attention` |
    | `context` | `states` | `memory_0`...: each decoder layer's keys and values |
    | `answer` | Those, the same three, `owners` and `state_owners` | See `AnswerDecoder` |

    `texts` numbers the text that each piece belongs to, and the owners number its question.
    """
    source, sizes, vision = _checkpoint(folder), _Sizes(folder, "text"), _Sizes(folder, "vision")
    patches = 1 + (resolution // _config(folder)["vision_config"]["patch_size"]) ** 2

    def memory(length: int | None) -> Tensors:
        shape = (1, sizes.heads, length, sizes.head_size)
        return {f"memory_{at}": (shape, "float32") for at in range(2 * sizes.depth)}

    def ids(*names: str) -> Tensors:
        return dict.fromkeys(("pieces", "positions", "texts", *names), ((None,), "int32"))

    return {
        "photo": _graph(
            Memory(source / "text_encoder", sizes), patches=((patches, vision.width), "float32")
        ),
        "question": _graph(QuestionEncoder(folder, sizes), **memory(patches), **ids()),
        "context": _graph(
            Memory(source / "text_decoder.bert", sizes), states=((None, sizes.width), "float32")
        ),
        "answer": _graph(
            AnswerDecoder(folder, sizes), **memory(None), **ids("owners", "state_owners")
        ),
    }


def _graph(layer: keras.layers.Layer, **specs: Any) -> keras.Model:
    inputs = {
        name: keras.Input(batch_shape=shape, dtype=dtype, name=name)
        for name, (shape, dtype) in specs.items()
    }
    return keras.Model(inputs, layer(inputs))
