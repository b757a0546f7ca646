"""The benchmark's PyTorch model is the same function as ours."""

import importlib.util

import numpy as np
import pytest

from keras_vqa.layers import MultiPathEncoder, ReluProductFusion, WeightNormDense
from keras_vqa.models import with_plain_inputs
from tests.support import ROOT, WIDTH, close, normal, python, randomize, tiny, tiny_model

BASELINE = """
import sys, numpy as np, torch, keras_vqa
from torch_models import BottomUpRelu
state = {name: torch.tensor(array) for name, array in np.load(sys.argv[1]).items()}
tokens, regions = state.pop("tokens"), state.pop("regions")
settings = keras_vqa.preset("bottom-up-relu").override(%r)
words, answers = len(state["words.weight"]), len(state["answers.bias"])
model = BottomUpRelu(settings, words, answers, regions.shape[-1])
model.load_state_dict(state)
np.save(sys.argv[2], model.eval()(tokens, regions).detach())
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the benchmarks extra")
def test_the_same_weights_give_the_same_logits(shapes, tmp_path):
    model, _ = tiny_model(shapes, "bottom-up-relu")
    randomize(model)

    def only(kind):
        return next(layer for layer in model.layers if type(layer) is kind)

    attention, fusion = model.get_layer("attention"), only(ReluProductFusion)
    dense = {
        "keys": attention.fusion.vision_side,
        "query": attention.fusion.question_side,
        "scorer": attention.scorer,
        "seen": fusion.vision_side,
        "asked": fusion.question_side,
        "hidden": only(WeightNormDense),
        "answers": model.get_layer("answers"),
    }
    state = {"words.weight": model.get_layer("words").get_weights()[0]}
    for name, layer in dense.items():
        layer.gain.assign(6.0)
        state[f"{name}.parametrizations.weight.original0"] = layer.gain.numpy()
        state[f"{name}.parametrizations.weight.original1"] = layer.kernel.numpy().T
        if layer.use_bias:
            state[f"{name}.bias"] = layer.bias.numpy()
    names = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    for name, weight in zip(names, only(MultiPathEncoder).get_weights(), strict=True):
        update, reset, candidate = np.split(weight[0], 3, axis=1)
        state[f"gru.{name}_l0"] = np.hstack([reset, update, candidate]).T.squeeze()
    inputs = {"tokens": np.array([[2, 5, 7], [4, 3, 0]]), "regions": normal(2, 5, WIDTH).round()}
    np.savez(tmp_path / "in.npz", **state, **inputs)
    python(
        "-c",
        BASELINE % tiny("bottom-up-relu"),
        tmp_path / "in.npz",
        tmp_path / "out.npy",
        cwd=ROOT / "benchmarks",
    )
    ours = with_plain_inputs(model)(inputs | {"region_mask": np.ones((2, 5), bool)})
    close(ours, np.load(tmp_path / "out.npy"), 1e-4)
