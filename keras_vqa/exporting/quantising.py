"""Choosing, on validation questions, which matrices to hold in 8 bits.

Everything is tried first. If that loses too much, kinds of matrices go back to float32 products,
the most harmful first, and only after all of them to float32 storage.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from keras_vqa.console import note
from keras_vqa.exporting.matrices import Converted, Precision
from keras_vqa.exporting.validation import Validation
from keras_vqa.portable.description import TOWERS
from keras_vqa.portable.engines import open_graph
from keras_vqa.portable.model import ExportedModel
from keras_vqa.scoring import Ranking

_ALLOWED_LOSS = 0.5  # Points of accuracy.
_PROBING_QUESTIONS = 48  # Enough to tell which kinds do most harm.
_SMALLEST_KIND = 0.03  # Of all the weights. A graph's rarer shapes are one kind together.

Kind = tuple[str, tuple[str, ...]]  # A graph, and some of its matrices.
Choice = dict[Kind, Precision]


def quantise(folder: Path, graphs: Mapping[str, Converted], validation: Validation) -> None:
    """Rewrite the graphs of a float32 export, and tell the score before and after."""
    trials, kinds = _Trials(folder, graphs), _kinds(graphs)
    before = trials.answer({}, validation, "Float32")

    def is_safe(after: list[Ranking]) -> bool:
        lost = validation.score(before) - validation.score(after)
        return max(lost, _expected_loss(before, after)) <= _ALLOWED_LOSS + 1e-9

    choice = dict.fromkeys(kinds, Precision.INT8)
    if not is_safe(after := trials.answer(choice, validation, "Int8")):
        note(f"With every product in 8 bits, the accuracy is {validation.score(after):.2f}%.")
        order = _by_harm(trials, kinds, validation.first(_PROBING_QUESTIONS))
        for retreat in _retreats(order):
            choice |= retreat
            if is_safe(after := trials.answer(choice, validation, "Int8")):
                break
    same = fmean(a[0].answer == b[0].answer for a, b in zip(before, after, strict=True))
    note(
        f"Accuracy on {len(before):,} validation questions: {validation.score(before):.2f}% in "
        f"float32, {validation.score(after):.2f}% in int8, with the same answer to {same:.1%}.\n"
        f"Weights: {_shares(graphs, choice) or 'none large enough to quantise'}."
    )


class _Trials:
    """The export, with only those graphs written again whose plan has changed."""

    def __init__(self, folder: Path, graphs: Mapping[str, Converted]) -> None:
        self._folder, self._graphs, self._model = folder, graphs, ExportedModel(folder)
        self._plans: dict[str, dict[str, Precision]] = {name: {} for name in graphs}

    def answer(self, choice: Choice, validation: Validation, label: str) -> list[Ranking]:
        model = self._model
        for name, graph in self._graphs.items():
            if (plan := _plan(choice, name, graph)) != self._plans[name]:
                path = self._folder / model.description.graphs[name]
                del model.engines[name]  # LiteRT maps the file that is about to change.
                graph.write(path, plan)
                self._plans[name], model.engines[name] = plan, open_graph(path, model.threads)
        return [ranking for some in model.predict(validation.photos(label), 10) for ranking in some]


def _kinds(graphs: Mapping[str, Converted]) -> list[Kind]:
    """Matrices of one shape in one graph do one job, and so go together."""
    alike: dict[tuple[str, tuple[int, ...]], list[str]] = defaultdict(list)
    for name, graph in graphs.items():
        # What reads the pixels is small, and an error there goes through every layer.
        for matrix, shape in list(graph.matrices.items())[name in TOWERS :]:
            alike[name, shape].append(matrix)
    sizes = {key: math.prod(key[1]) * len(matrices) for key, matrices in alike.items()}
    least = _SMALLEST_KIND * sum(sizes.values())
    kinds: dict[tuple[str, tuple[int, ...]], list[str]] = defaultdict(list)
    for (name, shape), matrices in alike.items():
        kinds[name, shape if sizes[name, shape] >= least else ()] += matrices
    return [(name, tuple(matrices)) for (name, _), matrices in kinds.items()]


def _plan(choice: Choice, name: str, graph: Converted) -> dict[str, Precision]:
    plan = {m: way for (owner, kind), way in choice.items() if owner == name for m in kind}
    tables = (m for m, way in plan.items() if way is Precision.INT8 and m not in graph.multiplied)
    return plan | dict.fromkeys(tables, Precision.STORED)


def _shares(graphs: Mapping[str, Converted], choice: Choice) -> str:
    sizes: Counter[Precision] = Counter()
    for name, graph in graphs.items():
        plan = _plan(choice, name, graph)
        for matrix, shape in graph.matrices.items():
            sizes[plan.get(matrix, Precision.FLOAT)] += math.prod(shape)
    return ", ".join(f"{sizes[p] / sizes.total():.1%} {p.value}" for p in Precision if sizes[p])


def _by_harm(trials: _Trials, kinds: list[Kind], sample: Validation) -> list[Kind]:
    """By how far each alone moves the confidences."""
    note(f"Trying each of {len(kinds)} kinds of matrices alone")
    before = trials.answer({}, sample, "Float32")

    def harm(kind: Kind) -> float:
        after = trials.answer({kind: Precision.INT8}, sample, "Int8")
        return sum(map(_distance, map(dict, before), map(dict, after)))

    return sorted(kinds, key=harm, reverse=True)


def _retreats(order: list[Kind]) -> list[Choice]:
    """Each gives up twice as many kinds as the one before. The last is the float32 export."""
    counts = [2**power for power in range(len(order).bit_length()) if 2**power < len(order)]
    return [
        dict.fromkeys(order[:count], precision)
        for precision in (Precision.STORED, Precision.FLOAT)
        for count in (*counts, len(order))
    ]


def _distance(ours: dict[str, float], theirs: dict[str, float]) -> float:
    return sum(abs(ours.get(answer, 0) - theirs.get(answer, 0)) for answer in ours | theirs)


def _expected_loss(before: list[Ranking], after: list[Ranking]) -> float:
    """The points lost if the float32 confidences are true. It is much less noisy than a score."""
    pairs = zip(before, after, strict=True)
    return 100 * fmean(old[0].score - dict(old).get(new[0].answer, 0) for old, new in pairs)
