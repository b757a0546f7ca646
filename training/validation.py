"""Scoring each epoch's model on held-out questions."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vqa.answering.prediction import WithDropout, batch_outputs, rank_batch
from keras_vqa.batches import Batches
from keras_vqa.errors import InputError
from keras_vqa.layers.fusions import suits_xla
from keras_vqa.models import logits_only
from keras_vqa.models.outputs import log_confidences
from keras_vqa.scoring import Candidate, Ranking, accuracies
from keras_vqa.text import Vocabulary
from keras_vqa.training.calibration import Calibration
from keras_vqa.training.compiling import make_loss
from keras_vqa.training.devices import Devices


class Validation(keras.callbacks.Callback):
    """Copies each epoch's weights into `candidate`, and logs its `val_accuracy` and `val_loss`.

    The candidate is the model as it would be kept: in float32, on one device, and with averaged
    weights if the optimiser keeps them. It is scored by the benchmark's own rules.

    Attributes:
        answers: The candidate's answer to each validation question, when it was last scored.
        is_scoring: Whether it is scored at each epoch.
    """

    def __init__(
        self,
        candidate: keras.Model,
        batches: Batches | None,
        vocabulary: Vocabulary,
        devices: Devices | None = None,
    ) -> None:
        super().__init__()
        self.candidate, self._batches, self.vocabulary = (
            logits_only(candidate),
            batches,
            vocabulary,
        )
        self._devices, self._with_dropout = devices or Devices(), WithDropout(self.candidate)
        self.candidate.jit_compile = suits_xla(self.candidate)
        self.answers: list[str] = []
        self.is_scoring = True

    @property
    def batches(self) -> Batches:
        assert self._batches is not None
        return self._batches

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        self._take_weights()
        with self._devices.local():
            weights = self.candidate.get_weights()
            if not math.isfinite(logs["loss"]) or not all(np.isfinite(w).all() for w in weights):
                kept = "The best model before it is kept. " if epoch else ""
                raise InputError(
                    f"The loss is no longer finite in epoch {epoch + 1}. {kept}Try a lower "
                    "`optimizer.learning_rate`, `optimizer.clip_norm=1` or `precision=float32`."
                )
            if self._batches is not None and self.is_scoring:
                logs |= self.score()
                if self._batches.settings.siamese.log_distance:
                    logs["val_output_distance"] = self._output_distance(self._batches)

    def _take_weights(self) -> None:
        trainer = self.model
        optimizer = getattr(trainer.optimizer, "inner_optimizer", trainer.optimizer)
        # The optimiser gives its averages only to the variables that it trains.
        averaged = trainer.trainable_variables if optimizer.use_ema else []
        live = [variable.numpy() for variable in averaged]
        if averaged:
            optimizer.finalize_variable_values(averaged)
        with self._devices.local():
            for kept, trained in zip(self.candidate.variables, trainer.variables, strict=True):
                kept.assign(trained.numpy())
        for variable, value in zip(averaged, live, strict=True):
            variable.assign(value)

    def score(self) -> dict[str, float]:
        """The candidate's `val_accuracy`, from 0 to 1, and its `val_loss`."""
        batches = self.batches
        loss, total = make_loss(batches.settings), 0.0
        rankings: dict[int, Ranking] = {}
        for numbers, logits in batch_outputs(self.candidate, batches):
            weights = (numbers >= 0) * np.float32(numbers.size)
            total += float(loss(batches.encoded.targets(numbers), logits, weights))
            rankings |= rank_batch(
                numbers, logits - logits.max(-1, keepdims=True), batches, self.vocabulary, top=1
            )
        self.answers = [rankings[number][0].answer for number in range(len(rankings))]
        accuracy = float(np.mean(accuracies(self.answers, batches.questions)))
        return {"val_accuracy": accuracy, "val_loss": total / len(rankings)}

    def final_answers(self, calibration: Calibration) -> list[Candidate]:
        """What the candidate would answer as a run, where a pretrained model's answers count."""
        batches, (temperature, blend, _) = self.batches, calibration
        calibration.apply(self.candidate)
        rankings: dict[int, Ranking] = {}
        for step, (numbers, logits) in enumerate(batch_outputs(self.candidate, batches)):
            choices = batches.choices(batches.layout(step))
            scores = log_confidences(logits, choices, batches.settings.loss, temperature)
            scores = ops.convert_to_numpy(scores)
            rankings |= rank_batch(numbers, scores, batches, self.vocabulary, 1, blend)
        return [rankings[number][0] for number in range(len(rankings))]

    def _output_distance(self, batches: Batches) -> float:
        """Fig. 7: the mean squared difference between two passes with dropout on."""
        with self._with_dropout.in_use() as model:
            passes = zip(batch_outputs(model, batches), batch_outputs(model, batches), strict=True)
            total = sum(
                np.square(a - b).mean(axis=-1)[numbers >= 0].sum()
                for (numbers, a), (_, b) in passes
            )
        return float(total / len(batches.questions))
