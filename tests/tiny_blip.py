"""BLIP-VQA at a tiny size, with seeded weights, in the layout of the published checkpoint."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

WIDTH, DEPTH, RESOLUTION = 16, 2, 32
_WORDS = """what colour color is the square where it in this photo a red one yes no green blue top
left right bottom dark how many ? , < > ##s ##ish"""
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
PIECES = list(
    dict.fromkeys(
        [
            "[PAD]",
            "[UNK]",
            "[CLS]",
            "[SEP]",
            *_WORDS.split(),
            *_LETTERS,
            *(f"##{x}" for x in _LETTERS),
        ]
    )
)


def bert_tokenizer(pieces):
    ids = {piece: at for at, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(ids, max_input_chars_per_word=100))
    tokenizer.normalizer, tokenizer.decoder = normalizers.BertNormalizer(), decoders.WordPiece()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens([piece for piece in pieces if piece.startswith("[")])
    return tokenizer


def write_tiny_blip(folder):
    sizes = {"hidden_size": WIDTH, "intermediate_size": 2 * WIDTH}
    sizes |= {"num_hidden_layers": DEPTH, "num_attention_heads": 2}
    text = {"vocab_size": len(PIECES) + 2, "bos_token_id": len(PIECES), "sep_token_id": 3}
    config = {
        "architectures": ["BlipForQuestionAnswering"],
        "model_type": "blip",
        "text_config": sizes | text | {"layer_norm_eps": 1e-12, "max_position_embeddings": 64},
        "vision_config": sizes
        | {"layer_norm_eps": 1e-5, "image_size": RESOLUTION, "patch_size": 8},
    }
    scaling = {"image_mean": [0.5, 0.45, 0.4], "image_std": [0.25, 0.26, 0.27]}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    bert_tokenizer(PIECES).save(folder / "tokenizer.json")

    random, arrays = np.random.RandomState(0), {}  # Unlike a Generator's, its stream never changes.
    for name, shape in _shapes(text["vocab_size"]).items():
        is_gain = len(shape) == 1 and name.endswith("weight")
        spread = 0.1 if len(shape) == 1 else 0.05 if "patch" in name else 0.35
        arrays[name] = (is_gain + spread * random.standard_normal(shape)).astype("float32")
    # So that answers end, at varied lengths.
    arrays["text_decoder.cls.predictions.bias"][3] = 4.2
    arrays["text_decoder.bert.embeddings.position_embeddings.weight"] *= 4
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})


def _shapes(vocabulary):
    w = WIDTH
    given = {
        "vision_model.embeddings.class_embedding": (1, 1, w),
        "vision_model.embeddings.position_embedding": (1, 1 + (RESOLUTION // 8) ** 2, w),
        "text_decoder.cls.predictions.bias": (vocabulary,),
    }
    layers = {
        "vision_model.embeddings.patch_embedding": (w, 3, 8, 8),
        "vision_model.post_layernorm": (w,),
        "text_decoder.cls.predictions.transform.dense": (w, w),
        "text_decoder.cls.predictions.transform.LayerNorm": (w,),
    }
    image = {"layer_norm1": (w,), "layer_norm2": (w,), "self_attn.qkv": (3 * w, w)}
    image |= {"self_attn.projection": (w, w), "mlp.fc1": (2 * w, w), "mlp.fc2": (w, 2 * w)}
    text = {"intermediate.dense": (2 * w, w), "output.dense": (w, 2 * w), "output.LayerNorm": (w,)}
    for kind in ("attention", "crossattention"):
        text |= {f"{kind}.{x}": (w, w) for x in ("self.query", "self.key", "self.value")}
        text |= {f"{kind}.output.dense": (w, w), f"{kind}.output.LayerNorm": (w,)}
    for at in range(DEPTH):
        layers |= {f"vision_model.encoder.layers.{at}.{x}": shape for x, shape in image.items()}
    for tower in ("text_encoder", "text_decoder.bert"):
        given[f"{tower}.embeddings.word_embeddings.weight"] = (vocabulary, w)
        given[f"{tower}.embeddings.position_embeddings.weight"] = (64, w)
        layers[f"{tower}.embeddings.LayerNorm"] = (w,)
        for at in range(DEPTH):
            layers |= {f"{tower}.encoder.layer.{at}.{x}": shape for x, shape in text.items()}
    for name, shape in layers.items():
        given |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return given
