"""A run as TensorFlow functions, from bytes and text to answers."""

import math
from typing import Any

import tensorflow as tf

from keras_vqa.answering import Run
from keras_vqa.exporting import photos, text
from keras_vqa.features.source import grid_boxes
from keras_vqa.inputs import IMAGE_INPUTS
from keras_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS
from keras_vqa.models.building import call_on_rows
from keras_vqa.text import TAGS

Tensor = Any

_TEXT_SHAPES = {"tags": [None], "choices": [None, None]}


class ServingModule(tf.Module):
    """What is saved. It tracks bare variables, so that loading it needs no Keras."""

    def __init__(self, run: Run, top: int) -> None:
        super().__init__()
        graph = _Graph(run, top)
        has_backbone = not run.preprocessor.encoder.is_imported
        models = [run.model, *([run.backbone.model] if has_backbone else [])]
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
        if has_backbone:
            self.default = signature(graph.from_photos, image=tf.TensorSpec([None], tf.string))


class _Graph:
    def __init__(self, run: Run, top: int) -> None:
        self.run, self.signature, self.top = run, run.signature, top
        self.words, self.tags = text.lookup_table(run.vocabulary.words), text.lookup_table(TAGS)

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        shapes = {name: shape for name, shape in _TEXT_SHAPES.items() if name in self.signature}
        return {n: tf.TensorSpec(s, tf.string) for n, s in ({"question": [None]} | shapes).items()}

    def feature_specs(self) -> dict[str, tf.TensorSpec]:
        return {
            name: tf.TensorSpec(
                [None, *self.signature.row_shape(name)],
                tf.bool if name == "region_mask" else tf.float32,
            )
            for name in IMAGE_INPUTS
            if name in self.signature
        }

    def from_photos(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        backbone = self.run.preprocessor.encoder
        side = backbone.resolution
        distinct, which = tf.unique(inputs["image"])  # One photo often comes with many questions.
        pixels = tf.map_fn(
            lambda content: photos.photo_pixels(content, side, backbone.decoding),
            distinct,
            fn_output_signature=tf.TensorSpec((side, side, 3), tf.uint8),
        )
        regions, pooled = (tf.gather(x, which) for x in self.run.backbone.model(pixels))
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
        rows = inputs | {"tokens": self._token_ids(question, "words")}
        for name in inputs.keys() & {"regions", "pooled"}:
            matched = tf.shape(inputs[name])[0] == tf.size(question)
            seen = _checked(inputs[name], matched, "each `question` needs one image")
            rows[name] = tf.cast(seen, tf.float16)  # As a feature store rounds them.
        if "tags" in inputs:
            rows["tags"] = self._tag_ids(inputs["tags"], rows["tokens"])
        if "choices" in inputs:
            choices = self._filled_choices(inputs["choices"])
            ids = self._token_ids(tf.reshape(choices, [-1]), "choice_words")
            rows["choices"] = tf.reshape(ids, tf.concat([tf.shape(choices), tf.shape(ids)[1:]], 0))
        scores = call_on_rows(self.run.scorer, rows)
        if "choices" in inputs:
            best = tf.argsort(scores, direction="DESCENDING", stable=True)
            best = best[:, : tf.shape(inputs["choices"])[1]]
            answers = tf.gather(choices, best, batch_dims=1)
        else:
            best = tf.math.top_k(scores, min(self.top, scores.shape[-1])).indices
            answers = tf.gather(self.run.vocabulary.answers, best)
        return {"answers": answers, "scores": tf.exp(tf.gather(scores, best, batch_dims=1))}

    def _token_ids(self, texts: Tensor, axis: str) -> Tensor:
        limit = self.signature.word_limit(self.run.settings.words.limit, axis)
        ids = text.token_ids(texts, self.words, limit, self.run.vocabulary.symbols)
        return self._padded(ids, axis, 0)

    def _tag_ids(self, tags: Tensor, tokens: Tensor) -> Tensor:
        names = tf.strings.split(tags)[
            :, : self.signature.word_limit(self.run.settings.words.limit)
        ]
        ids = names.with_values(self.tags.lookup(names.values)).to_tensor(shape=tf.shape(tokens))
        aligned = tf.reduce_all(names.row_lengths() == tf.math.count_nonzero(tokens, axis=1))
        return _checked(ids, aligned, "`tags` must have one tag for each word of the question")

    def _filled_choices(self, choices: Tensor) -> Tensor:
        counts, most = (
            tf.math.count_nonzero(~text.is_blank(choices), axis=1),
            self.signature.sizes.get("choices", MAX_CHOICES),
        )
        allowed = tf.reduce_all((counts >= 2) & (counts <= most))
        choices = _checked(choices, allowed, f"each question takes 2 to {most} `choices`")
        return self._padded(choices, "choices", "")

    def _padded(self, rows: Tensor, axis: str, filler: Any) -> Tensor:
        """`(n, any)` rows at the length that the model fixes, if it fixes one."""
        if (size := self.signature.sizes.get(axis)) is None:
            return rows
        padded = tf.pad(rows, [[0, 0], [0, size - tf.shape(rows)[1]]], constant_values=filler)
        return tf.ensure_shape(padded, [None, size])


def _checked(tensor: Tensor, condition: Tensor, message: str) -> Tensor:
    with tf.control_dependencies([tf.Assert(condition, [message])]):
        return tf.identity(tensor)
