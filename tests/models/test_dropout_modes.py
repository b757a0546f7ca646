"""Table 1's four modes, by walking the graph."""

from collections import Counter

import keras
import numpy as np
import pytest

from keras_vqa import layers
from keras_vqa.settings import PRESETS
from tests.support import tiny_model

EVERY_SITE = {
    f"dropout.{site}": 0.5 for site in ("rate", "words", "question", "regions", "attention")
}


def masks_drawn_on(operation, position):
    """How many separate masks an operation draws on its argument at `position`."""
    if isinstance(operation, layers.CoherentDropout):
        return 1
    if isinstance(operation, layers.MultiPathEncoder) and position == 0 and operation.dropout:
        return {"srgd": 2, "srgcd": 1}.get(operation.structure, 0)
    if isinstance(operation, layers.GatedTanh):
        return 2 * bool(operation.branch_dropout)
    fusion = getattr(operation, "fusion", operation)
    if isinstance(fusion, layers.ConcatFusion | layers.GatedProductFusion) and position < 2:
        return 2 * bool((fusion.vision_branch_dropout, fusion.question_branch_dropout)[position])
    return 0


def origins(tensor):
    """The tensors that `tensor` only renames, joins or picks words from."""
    operation = tensor._keras_history.operation
    node = operation._inbound_nodes[tensor._keras_history.node_index]
    if isinstance(operation, keras.layers.Activation | layers.PoolWords | layers.SpreadImages):
        return origins(node.input_tensors[0])
    if type(operation).__name__ == "Concatenate":
        return [origin for part in node.input_tensors for origin in origins(part)]
    return [id(tensor)]


def mask_counts(model):
    counts = Counter()
    for nodes in model._nodes_by_depth.values():
        for node in nodes:
            for position, tensor in enumerate(node.input_tensors):
                for origin in origins(tensor):
                    counts[origin] += masks_drawn_on(node.operation, position)
    return sorted(count for count in counts.values() if count)


@pytest.mark.parametrize(
    ("preset", "changes"),
    [(preset, {}) for preset in PRESETS]
    + [
        ("bottom-up", {"dropout.pool_dropped_regions": True}),
        ("bottom-up", {"encoder.structure": "srgd", "encoder.depth": 2}),
        ("visual7w-conv-att-pos", {"encoder.depth": 2, "encoder.paths": 2}),
    ],
)
def test_no_tensor_of_a_coherent_model_feeds_two_masks(shapes, preset, changes):
    model, _ = tiny_model(shapes, preset, EVERY_SITE | {"dropout.mode": "coherent"} | changes)
    counts = mask_counts(model)
    assert len(counts) >= 3
    assert set(counts) == {1}
    seeds = [int(x.numpy()[0]) for x in model.variables if x.name == "seed_generator_state"]
    assert len(seeds) >= 3
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("none", []),
        # Words and both classifier branches; regions and the attended image; question and fusion.
        ("independent", [1, 1, 1, 2, 2, 4, 4]),
        ("gates", [1, 1, 1, 1, 1, 2, 2]),
        ("coherent", [1] * 7),
    ],
)
def test_the_baseline_has_a_mask_before_each_dense_layer(shapes, mode, expected):
    model, batches = tiny_model(shapes, "bottom-up", {"dropout.mode": mode})
    assert mask_counts(model) == expected
    inputs = batches.batch(0)[0]
    assert np.allclose(model(inputs, training=True), model(inputs)) == (mode == "none")


def test_coherent_dropout_gives_all_choices_one_mask(shapes):
    spreads = []
    for mode in ("independent", "coherent"):
        model, batches = tiny_model(
            shapes, "visual7w-conv", {"dropout.mode": mode, "dropout.rate": 0.5}
        )
        inputs = batches.batch(0)[0]
        inputs["choices"][:] = 2
        spreads.append(np.ptp(np.asarray(model(inputs, training=True)), axis=-1).max())
    assert spreads[0] > 1e-2
    assert spreads[1] < 1e-6
