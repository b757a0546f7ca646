"""A run as TensorFlow functions, from bytes and text to answers."""

import math
from typing import Any

import tensorflow as tf

from keras_vqa.answering import Run
from keras_vqa.backbones.grids import cell_shares
from keras_vqa.backbones.readers import reader_kind, resampling_of
from keras_vqa.backbones.regions import grid_boxes
from keras_vqa.exporting import photos, text
from keras_vqa.exporting.answers import GraphAnswers
from keras_vqa.exporting.graphs import Tensors, graphs_of
from keras_vqa.exporting.pieces import GraphPieces
from keras_vqa.exporting.reading import read
from keras_vqa.exporting.resizing import square_pixels
from keras_vqa.exporting.spelling import GraphSpeller
from keras_vqa.inputs import IMAGE_INPUTS
from keras_vqa.limits import MAX_CHOICES, MAX_QUESTION_CHARACTERS
from keras_vqa.portable.description import READER, TOWERS
from keras_vqa.text import TAGS

Tensor = Any

_TEXT_SHAPES = {"tags": [None], "choices": [None, None]}
_ONE_IMAGE = "each `question` needs one image"


class ServingModule(tf.Module):
    """What is saved. It tracks bare variables, so that loading it needs no Keras."""

    def __init__(self, run: Run, top: int) -> None:
        super().__init__()
        graph = _Serving(run, top)
        self.weights = [weight.value for each in graph.graphs.values() for weight in each.weights]
        self.tables = graph.tables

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
        if "photo" in graph.graphs:
            self.default = signature(graph.from_photos, image=tf.TensorSpec([None], tf.string))


class _Serving:
    def __init__(self, run: Run, top: int) -> None:
        self.run, self.signature, self.top, self.graphs = run, run.signature, top, graphs_of(run)
        self.words, self.tags = text.lookup_table(run.vocabulary.words), text.lookup_table(TAGS)
        self.tables = [self.words, self.tags]
        if run.blend:
            self.pieces = GraphPieces(run.reader.pieces)
            self.mend = GraphSpeller(run.preprocessor.speller, self.pieces)
            self.blend = GraphAnswers(run.vocabulary, run.blend)
            self.tables += [self.pieces, self.mend, self.blend]

    def text_specs(self) -> dict[str, tf.TensorSpec]:
        shapes = {name: shape for name, shape in _TEXT_SHAPES.items() if name in self.signature}
        return {n: tf.TensorSpec(s, tf.string) for n, s in ({"question": [None]} | shapes).items()}

    def feature_specs(self) -> dict[str, tf.TensorSpec]:
        specs = {n: x for n, x in self.graphs["question"].specs().items() if n in IMAGE_INPUTS}
        if self.run.blend:
            shape = self.graphs[READER + "photo"].specs()["patches"].shape
            specs["patches"] = tf.TensorSpec([None, *shape])
        return specs

    def from_photos(self, inputs: Tensors) -> Tensors:
        distinct, which = tf.unique(inputs["image"])  # One photo often comes with many questions.
        seen = self._encoded(distinct)
        cells = math.isqrt(seen["regions"].shape[1])
        seen["region_mask"] = tf.ones(tf.shape(seen["regions"])[:2], tf.bool)
        seen["boxes"] = tf.tile(grid_boxes(cells, cells)[None], [tf.size(distinct), 1, 1])
        return self._answer(inputs, seen, which)

    def from_features(self, inputs: Tensors) -> Tensors:
        seen = {name: inputs[name] for name in self.feature_specs()}
        counts = [tf.shape(x)[0] for x in seen.values()] or [tf.size(inputs["question"])]
        which = _checked(
            tf.range(counts[0]), tf.reduce_all(tf.stack(counts) == counts[0]), _ONE_IMAGE
        )
        return self._answer(inputs, seen, which)

    def _encoded(self, files: Tensor) -> Tensors:
        """As `Run.encode` makes them."""
        encoder, towers = self.run.preprocessor.encoder, [x.identity for x in self.run.towers]

        def resized(content: Tensor) -> list[Tensor]:
            image = photos.open_photo(content, encoder.decoding)
            return [square_pixels(image, x.resolution, resampling_of(x)) for x in towers]

        pixels = tf.map_fn(resized, files, fn_output_signature=[tf.uint8] * len(towers))
        whole, *companions = (
            self.graphs[name]({"pixels": x}) for name, x in zip(TOWERS, pixels, strict=False)
        )
        if not reader_kind(encoder):
            return whole
        patches = {"patches": tf.concat([whole["pooled"][:, None], whole["regions"]], axis=1)}
        if companions:
            return companions[0] | patches
        side = math.isqrt(whole["regions"].shape[1])
        shares = cell_shares(side, min(encoder.grid or side, side))
        return whole | patches | {"regions": tf.matmul(shares, _rounded(whole["regions"]))}

    def _answer(self, inputs: Tensors, seen: Tensors, which: Tensor) -> Tensors:
        """`which` gives each question's row of `seen`."""
        question = inputs["question"]
        too_long = tf.strings.length(question, "UTF8_CHAR") > MAX_QUESTION_CHARACTERS
        question = _checked(
            question,
            ~tf.reduce_any(text.is_blank(question) | too_long),
            f"each `question` must have 1 to {MAX_QUESTION_CHARACTERS:,} characters",
        )
        which = _checked(which, tf.size(which) == tf.size(question), _ONE_IMAGE)
        seen = seen | {n: _rounded(seen[n]) for n in seen.keys() & {"regions", "pooled", "patches"}}
        rows = {}
        if self.run.blend:
            question = self.mend(question)
            readings = read(self.graphs, self.pieces, question, seen["patches"], which)
            rows["reading"] = tf.reshape(
                readings.vector, (-1, *self.signature.row_shape("reading"))
            )
        rows["tokens"] = self._token_ids(question, "words")
        if "tags" in inputs:
            rows["tags"] = self._tag_ids(inputs["tags"], rows["tokens"])
        if "choices" in inputs:
            choices = self._filled_choices(inputs["choices"])
            ids = self._token_ids(tf.reshape(choices, [-1]), "choice_words")
            rows["choices"] = tf.reshape(ids, tf.concat([tf.shape(choices), tf.shape(ids)[1:]], 0))
        groups = {name: x[:, None] for name, x in rows.items()}
        groups |= {name: tf.gather(seen[name], which) for name in seen.keys() & IMAGE_INPUTS}
        scores = self.graphs["question"](groups)["log_confidences"][:, 0]
        top, known = self.top, self.run.vocabulary.answers
        if "choices" in inputs:
            best = tf.argsort(scores, direction="DESCENDING", stable=True)
            best = best[:, : tf.shape(inputs["choices"])[1]]
            answers, scores = tf.gather(choices, best, batch_dims=1), tf.exp(scores)
        elif self.run.blend:
            names, scores = self.blend(tf.exp(scores), readings.answer, readings.log_probability)
            best = tf.math.top_k(scores, min(top, len(known) or 1)).indices
            answers = tf.gather(names, best, batch_dims=1)
        else:
            best = tf.math.top_k(scores, min(top, len(known))).indices
            answers, scores = tf.gather(known, best), tf.exp(scores)
        return {"answers": answers, "scores": tf.gather(scores, best, batch_dims=1)}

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


def _rounded(features: Tensor) -> Tensor:
    """As a feature store rounds them."""
    return tf.cast(tf.cast(features, tf.float16), tf.float32)


def _checked(tensor: Tensor, condition: Tensor, message: str) -> Tensor:
    with tf.control_dependencies([tf.Assert(condition, [message])]):
        return tf.identity(tensor)
