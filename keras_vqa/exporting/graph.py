"""A run as TensorFlow functions, from bytes and text to answers."""

import math
from typing import Any

import tensorflow as tf

from keras_vqa.answering import Run
from keras_vqa.exporting import photos, text
from keras_vqa.features.source import grid_boxes
from keras_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS
from keras_vqa.models.building import single_question_packs
from keras_vqa.text import TAGS

Tensor = Any


class ServingModule(tf.Module):
    """What is saved. It tracks bare variables, so that loading it needs no Keras."""

    def __init__(self, run: Run, top: int) -> None:
        super().__init__()
        graph = _Graph(run, top)
        has_encoder = not run.description.encoder.is_imported
        models = [run.model, *([run.image_encoder.model] if has_encoder else [])]
        self.weights = [variable.value for model in models for variable in model.variables]
        self.tables = [graph.words, graph.tags]

        def signature(function: Any, **specs: tf.TensorSpec) -> Any:
            specs |= graph.text_specs()
            named = {
                name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()
            }
            return tf.function(
                lambda **inputs: function(inputs), autograph=False
            ).get_concrete_function(**named)

        self.from_features = signature(graph.from_features, **graph.feature_specs())
        self.default = self.from_features
        if has_encoder:
            self.default = signature(graph.from_photos, image=tf.TensorSpec([None], tf.string))


class _Graph:
    def __init__(self, run: Run, top: int) -> None:
        self.run, self.settings, self.top = run, run.settings, top
        self.words, self.tags = text.lookup_table(run.vocabulary.words), text.lookup_table(TAGS)

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        shapes = {"tags": [None], "choices": [None, None]}
        wanted = {
            name: shape for name, shape in shapes.items() if name in self.settings.input_names
        }
        return {
            n: tf.TensorSpec(shape, tf.string)
            for n, shape in ({"question": [None]} | wanted).items()
        }

    def feature_specs(self) -> dict[str, tf.TensorSpec]:
        width = self.run.description.feature_width
        if self.settings.model.vision == "pooled":
            return {"pooled": tf.TensorSpec([None, width])}
        specs = {
            "regions": tf.TensorSpec([None, None, width]),
            "region_mask": tf.TensorSpec([None, None], tf.bool),
            "boxes": tf.TensorSpec([None, None, 4]),
        }
        return {name: spec for name, spec in specs.items() if name in self.settings.input_names}

    def from_photos(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        side = self.run.description.encoder.resolution
        distinct, which = tf.unique(inputs["image"])  # One photo often comes with many questions.
        pixels = tf.map_fn(
            lambda content: photos.photo_pixels(content, side),
            distinct,
            fn_output_signature=tf.TensorSpec((side, side, 3), tf.uint8),
        )
        regions, pooled = (tf.gather(x, which) for x in self.run.image_encoder.model(pixels))
        mask = tf.ones(tf.shape(regions)[:2], tf.bool)
        cells = math.isqrt(regions.shape[1])
        boxes = tf.tile(grid_boxes(cells, cells)[None], [tf.size(which), 1, 1])
        seen = {"regions": regions, "region_mask": mask, "boxes": boxes, "pooled": pooled}
        return self.from_features(inputs | seen)

    def from_features(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        question = inputs["question"]
        too_long = tf.strings.length(question, "UTF8_CHAR") > MAX_QUESTION_CHARACTERS
        question = _checked(
            question,
            ~tf.reduce_any(text.is_blank(question) | too_long),
            f"each `question` must have 1 to {MAX_QUESTION_CHARACTERS:,} characters",
        )
        plain = inputs | {"tokens": text.token_ids(question, self.words, self.settings.words.limit)}
        for name in inputs.keys() & {"regions", "pooled"}:
            matched = tf.shape(inputs[name])[0] == tf.size(question)
            seen = _checked(inputs[name], matched, "each `question` needs one image")
            seen = tf.cast(seen, tf.float16)  # As a feature store rounds them.
            plain[name] = seen if self.settings.model.inputs == "all" else tf.ones_like(seen)
        if "boxes" in inputs and self.settings.model.inputs != "all":
            plain["boxes"] = tf.zeros_like(inputs["boxes"])
        if "tags" in inputs:
            plain["tags"] = self._tag_ids(inputs["tags"], plain["tokens"])
        if "choices" in inputs:
            plain["choices"] = self._choice_ids(inputs["choices"])
        packs = single_question_packs(self.run.model, plain)
        logits = self.run.model(packs, training=False)[:, 0]
        is_sigmoid = self.settings.loss == "sigmoid"
        if "choices" in inputs:
            scores = tf.nn.softmax(tf.math.log_sigmoid(logits) if is_sigmoid else logits)
            best = tf.argsort(logits, direction="DESCENDING", stable=True)
            answers = tf.gather(inputs["choices"], best, batch_dims=1)
        else:
            scores = tf.sigmoid(logits) if is_sigmoid else tf.nn.softmax(logits)
            best = tf.math.top_k(logits, min(self.top, logits.shape[-1])).indices
            answers = tf.gather(self.run.vocabulary.answers, best)
        return {"answers": answers, "scores": tf.gather(scores, best, batch_dims=1)}

    def _tag_ids(self, tags: Tensor, tokens: Tensor) -> Tensor:
        names = tf.strings.split(tags)[:, : self.settings.words.limit]
        ids = names.with_values(self.tags.lookup(names.values)).to_tensor(shape=tf.shape(tokens))
        aligned = tf.reduce_all(names.row_lengths() == tf.math.count_nonzero(tokens, axis=1))
        return _checked(ids, aligned, "`tags` must have one tag for each word of the question")

    def _choice_ids(self, choices: Tensor) -> Tensor:
        counts = tf.math.count_nonzero(~text.is_blank(choices), axis=1)
        allowed = tf.reduce_all((counts >= 2) & (counts <= MAX_CHOICES))
        choices = _checked(choices, allowed, f"each question takes 2 to {MAX_CHOICES} `choices`")
        ids = text.token_ids(tf.reshape(choices, [-1]), self.words, self.settings.words.limit)
        return tf.reshape(ids, [tf.shape(choices)[0], tf.shape(choices)[1], -1])


def _checked(tensor: Tensor, condition: Tensor, message: str) -> Tensor:
    with tf.control_dependencies([tf.Assert(condition, [message])]):
        return tf.identity(tensor)
