"""`reading.reader.Reader` as a TensorFlow graph, for questions without choices."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from keras_vqa.exporting.graphs import Graph, Tensors
from keras_vqa.exporting.pieces import GraphPieces
from keras_vqa.portable.description import READER
from keras_vqa.reading.reader import MAX_ANSWER_PIECES

Tensor = Any


class Readings(NamedTuple):
    """The fields of `Reading`, with a row for each question."""

    vector: Tensor
    answer: Tensor
    log_probability: Tensor


def read(
    graphs: Mapping[str, Graph],
    pieces: GraphPieces,
    questions: Tensor,
    patches: Tensor,
    which: Tensor,
) -> Readings:
    """Read `(n,)` questions, each about the photo of `patches` that `which` gives."""
    ids, kinds = pieces.of_questions(questions), Readings(tf.float32, tf.string, tf.float32)

    def read_photo(photo: Tensor, found: Any) -> tuple[Tensor, Any]:
        memory = graphs[READER + "photo"]({"patches": patches[photo]})
        rows = tf.cast(tf.where(which == photo)[:, 0], tf.int32)
        some = tf.map_fn(
            lambda row: _read_one(graphs, pieces, memory, ids[row]), rows, fn_output_signature=kinds
        )
        return photo + 1, Readings(*(a.scatter(rows, x) for a, x in zip(found, some, strict=True)))

    _, found = tf.while_loop(
        lambda photo, _: photo < tf.shape(patches)[0],
        read_photo,
        (0, Readings(*(tf.TensorArray(kind, tf.size(questions)) for kind in kinds))),
        parallel_iterations=1,  # One photo's keys and values at a time.
    )
    return Readings(*(each.stack() for each in found))


def _read_one(
    graphs: Mapping[str, Graph], pieces: GraphPieces, memory: Tensors, question: Tensor
) -> Readings:
    encoded = graphs[READER + "question"](memory | _laid(question))
    context = graphs[READER + "context"](encoded) | {"state_owners": tf.zeros_like(question)}
    # Traced once for the first step and the loop.
    decode = tf.function(
        lambda ids: graphs[READER + "answer"](
            context | _laid(ids) | {"owners": tf.zeros_like(ids)}
        ),
        input_signature=[tf.TensorSpec([None], tf.int32)],
        autograph=False,
    )

    def extended(ids: Tensor, total: Tensor, step: Tensors) -> tuple[Tensor, Tensor]:
        best = tf.cast(step["best"][-1:], tf.int32)
        return tf.concat([ids, best], axis=0), total + step["best_log_probability"][-1]

    start = tf.constant([pieces.answer_start])
    first = decode(start)
    ids, total = tf.while_loop(
        lambda ids, _: (ids[-1] != pieces.end) & (tf.size(ids) < MAX_ANSWER_PIECES),
        lambda ids, total: extended(ids, total, decode(ids)),
        extended(start, 0.0, first),
        shape_invariants=(tf.TensorShape([None]), tf.TensorShape([])),
    )
    vector = tf.concat([first["summary"][0], tf.reduce_mean(encoded["summary"], axis=0)], axis=0)
    return Readings(vector, pieces.text(ids[1:]), total)


def _laid(ids: Tensor) -> Tensors:
    """One text, as the graphs take many."""
    return {"pieces": ids, "positions": tf.range(tf.size(ids)), "texts": tf.zeros_like(ids)}
