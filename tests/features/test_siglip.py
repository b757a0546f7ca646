"""A tiny checkpoint in Transformers' layout, beside the model written out in NumPy."""

import io
import json
import shutil

import keras
import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import load_file, save_file

import keras_vqa
from keras_vqa.backbones import texts
from keras_vqa.backbones.images import ImageBackbone
from keras_vqa.features import EncoderId, PhotoFeatures
from keras_vqa.models.weights import TrainingSample
from tests.support import close, softmax, tiny

WIDTH, INNER, HEADS = 16, 24, 2


def write_checkpoint(folder):
    shapes = {
        "vision_model.embeddings.patch_embedding": (WIDTH, 3, 8, 8),
        "vision_model.post_layernorm": (WIDTH,),
        "vision_model.head.attention.out_proj": (WIDTH, WIDTH),
        "vision_model.head.layernorm": (WIDTH,),
        "text_model.final_layer_norm": (WIDTH,),
        "text_model.head": (WIDTH, WIDTH),
    }
    blocks = [f"{tower}_model.encoder.layers.0" for tower in ("vision", "text")]
    for at in blocks:
        shapes |= {f"{at}.self_attn.{x}_proj": (WIDTH, WIDTH) for x in ("q", "k", "v", "out")}
        shapes |= {f"{at}.layer_norm{n}": (WIDTH,) for n in (1, 2)}
    for at in (*blocks, "vision_model.head"):
        shapes |= {f"{at}.mlp.fc1": (INNER, WIDTH), f"{at}.mlp.fc2": (WIDTH, INNER)}
    shapes = {f"{n}.weight": s for n, s in shapes.items()} | {
        **{f"{name}.bias": shape[:1] for name, shape in shapes.items()},
        "vision_model.embeddings.position_embedding.weight": (16, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.token_embedding.weight": (40, WIDTH),
        "text_model.embeddings.position_embedding.weight": (32, WIDTH),
    }
    random = np.random.default_rng(0)
    weights = {name: 0.3 * random.standard_normal(s, "float32") for name, s in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    sizes = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": 1}
    sizes["num_attention_heads"] = HEADS
    config = {"model_type": "siglip", "vision_config": sizes, "text_config": sizes}
    (folder / "config.json").write_text(json.dumps(config))
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    pieces = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox jumps over a lazy dog"]),
        model_writer=pieces,
        model_type="char",
        pad_id=3,  # The end is 2.
        minloglevel=2,
    )
    (folder / "spiece.model").write_bytes(pieces.getvalue())


@pytest.fixture(scope="module")
def checkpoint(once):
    return once("siglip", write_checkpoint)


class Literal:
    def __init__(self, folder, tower):
        found = load_file(folder / "model.safetensors")
        self.w = {name.removeprefix(f"{tower}_model."): x for name, x in found.items()}

    def dense(self, x, name):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def mlp(self, x, at):
        x = self.dense(x, f"{at}.mlp.fc1")
        x = 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
        return self.dense(x, f"{at}.mlp.fc2")

    def attend(self, *qkv):
        heads = zip(*(np.split(x, HEADS, -1) for x in qkv), strict=True)
        return np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5) @ v for q, k, v in heads])

    def block(self, x, at="encoder.layers.0"):
        x = x + self.w["embeddings.position_embedding.weight"]
        normed = self.norm(x, f"{at}.layer_norm1")
        seen = self.attend(*(self.dense(normed, f"{at}.self_attn.{n}_proj") for n in "qkv"))
        x = x + self.dense(seen, f"{at}.self_attn.out_proj")
        return x + self.mlp(self.norm(x, f"{at}.layer_norm2"), at)

    def pool(self, patches):
        weights, biases = (
            np.split(self.w[f"head.attention.in_proj_{x}"], 3) for x in ("weight", "bias")
        )
        inputs = self.w["head.probe"][0], patches, patches
        seen = self.attend(*(x @ w.T + b for x, w, b in zip(inputs, weights, biases, strict=True)))
        seen = self.dense(seen, "head.attention.out_proj")
        seen = seen + self.mlp(self.norm(seen, "head.layernorm"), "head")
        return seen[0] / np.linalg.norm(seen)


def test_a_region_is_the_towers_pooling_of_its_own_patches(checkpoint):
    pixels = np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), "uint8")
    (image,) = ImageBackbone(EncoderId.of_backbone(str(checkpoint), 32, 2))(pixels)
    tower, name = Literal(checkpoint, "vision"), "embeddings.patch_embedding"
    cut = (pixels[0] / 127.5 - 1).reshape(4, 8, 4, 8, 3).transpose(0, 2, 4, 1, 3).reshape(16, -1)
    patches = cut @ tower.w[f"{name}.weight"].reshape(WIDTH, -1).T + tower.w[f"{name}.bias"]
    patches = tower.norm(tower.block(patches), "post_layernorm")
    close(image.pooled, tower.pool(patches), 1e-3)
    close(image.regions[1], tower.pool(patches[[2, 3, 6, 7]]), 1e-3)


@pytest.mark.parametrize(("file", "padding"), [("spiece.model", 2), ("tokenizer.model", 3)])
def test_texts_are_cleaned_padded_and_cached(checkpoint, file, padding, tmp_path, monkeypatch):
    checkpoint = shutil.copytree(checkpoint, tmp_path / "copy")
    (checkpoint / "spiece.model").rename(checkpoint / file)  # SigLIP's name, or SigLIP 2's.
    (checkpoint / "kind.json").write_text(json.dumps(file))  # Gives it a cache of its own.
    identity = EncoderId.of_backbone(str(checkpoint), 32, 2)
    found = texts.text_vectors(identity, ["Lazy_dog!", "fox " * 99])
    pieces = sentencepiece.SentencePieceProcessor(str(checkpoint / file))
    ids = [*pieces.encode("lazy dog"), pieces.eos_id(), *[padding] * 32][:32]
    tower = Literal(checkpoint, "text")
    states = tower.block(tower.w["embeddings.token_embedding.weight"][ids])
    close(found[0], tower.dense(tower.norm(states, "final_layer_norm")[-1], "head"), 1e-4)
    monkeypatch.setattr(texts, "SiglipTexts", None)
    np.testing.assert_array_equal(texts.text_vectors(identity, ["lazy dog"])[0], found[0])


@pytest.mark.slow
def test_accurate_goes_from_photos_to_a_picture_and_an_export(shapes, checkpoint, tmp_path):
    backbone = {"backbone.name": str(checkpoint), "backbone.resolution": 48, "backbone.grid": 2}
    changes = tiny("accurate") | backbone | {"epochs": 25, "dropout.regions": 0.1}
    table, photos = shapes / "questions.csv", shapes / "photos"
    run = keras_vqa.train(
        table, images=photos, out=tmp_path / "run", preset="accurate", settings=changes
    )
    assert run.evaluate(table, images=photos)["accuracy"] > 70

    def fixed(name):
        return run.model.get_layer(name).get_weights()[0]

    word, answer = run.vocabulary.word_ids["red"], run.vocabulary.answer_id("red")
    likeness = fixed("word_texts")[word] @ fixed("answer_likeness")
    assert (likeness.argmax(), round(float(likeness.max()), 4)) == (answer, 1)
    names = keras_vqa.read_questions(table).images
    regions = TrainingSample(PhotoFeatures(photos, run.preprocessor.encoder), names).regions
    matches = np.asarray(run.model.get_layer("standardize")(regions)) @ fixed("answer_texts")
    close([matches.mean(), matches.std()], [0, 0.7], 1e-3)

    reply = run.ask(photos / "photo5.png", "What colour is the square?")
    reply.save_picture(tmp_path / "answer.png")
    assert reply.answer == "green"
    if keras.backend.backend() == "tensorflow":  # An export is compared with its run.
        assert (keras_vqa.export(run, tmp_path / "served") / "saved_model.pb").exists()
