"""What happens around each epoch: validation, the run folder, and progress."""

import math
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import keras
import numpy as np

from keras_vqa.answering.prediction import WithDropout, batch_logits, rank_batches
from keras_vqa.batches import Batches
from keras_vqa.console import note
from keras_vqa.errors import InputError
from keras_vqa.models.building import suits_xla
from keras_vqa.runs.folder import RunFolder
from keras_vqa.scoring import accuracies
from keras_vqa.text import Vocabulary
from keras_vqa.training.checkpoints import History, save_checkpoint
from keras_vqa.training.devices import Devices

Logs = dict[str, Any]


class Validation(keras.callbacks.Callback):
    """Copies each epoch's weights into `candidate`, and logs its `val_accuracy`.

    The candidate is the model as it would be kept: in float32, on one device, and with averaged
    weights if the optimiser keeps them. It is scored by the benchmark's own rules.
    """

    def __init__(
        self,
        candidate: keras.Model,
        batches: Batches | None,
        vocabulary: Vocabulary,
        devices: Devices | None = None,
    ) -> None:
        super().__init__()
        self.candidate, self._batches, self._vocabulary = candidate, batches, vocabulary
        self._devices, self._with_dropout = devices or Devices(), WithDropout(candidate)
        candidate.jit_compile = suits_xla(candidate)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        trainer = self.model
        with self._devices.local():
            pairs = list(zip(self.candidate.variables, trainer.variables, strict=True))
            optimizer = getattr(trainer.optimizer, "inner_optimizer", trainer.optimizer)
            if optimizer.use_ema:  # Keras has no public way to read the averages.
                averages = optimizer._model_variables_moving_average
                pairs += zip(self.candidate.trainable_variables, averages, strict=True)
            for kept, trained in pairs:
                kept.assign(trained.numpy())
            weights = self.candidate.get_weights()
            if not math.isfinite(logs["loss"]) or not all(np.isfinite(w).all() for w in weights):
                kept = "The best model before it is kept. " if epoch else ""
                raise InputError(
                    f"The loss is no longer finite in epoch {epoch + 1}. {kept}Try a lower "
                    "`optimizer.learning_rate`, `optimizer.clip_norm=1` or `precision=float32`."
                )
            if self._batches is not None:
                each = accuracies(self.answers(), self._batches.questions)
                logs["val_accuracy"] = float(np.mean(each))
                if self._batches.settings.siamese.log_distance:
                    logs["val_output_distance"] = self._output_distance(self._batches)

    def answers(self) -> list[str]:
        """The candidate's answer to each validation question."""
        assert self._batches is not None
        rankings = rank_batches(self.candidate, self._batches, self._vocabulary, top=1)
        return [ranking[0].answer for ranking in rankings]

    def _output_distance(self, batches: Batches) -> float:
        """Fig. 7: the mean squared difference between two passes with dropout on."""
        passes = zip(*(batch_logits(self._with_dropout, batches) for _ in range(2)), strict=True)
        total = sum(np.square(a - b).mean(axis=1).sum() for (_, a), (_, b) in passes)
        return float(total / len(batches.questions))


class Keeper(keras.callbacks.Callback):
    """Keeps the best candidate, the history and a checkpoint in the run folder."""

    def __init__(self, folder: RunFolder, candidate: keras.Model, history: History) -> None:
        super().__init__()
        self._folder, self._candidate, self.history = folder, candidate, history

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._began = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row = {name: 100 * x if name.endswith("accuracy") else x for name, x in logs.items()}
        row = {"epoch": epoch + 1, **row, "seconds": round(time.perf_counter() - self._began, 2)}
        self.history.append(row)
        # The checkpoint comes last: until it is written, the epoch is simply run again.
        if best_epoch(self.history) is row:
            self._folder.write_model(self._candidate)
            scores = {"accuracy": round(row["val_accuracy"], 2)} if "val_accuracy" in row else {}
            self._folder.write_scores(scores | {"epoch": row["epoch"]})
        self._folder.write_history(self.history)
        save_checkpoint(self._folder.checkpoint, self.model, self.history)


def best_epoch(history: History) -> dict[str, Any]:
    """The row with the highest validation accuracy; of equals, or without any, the last."""
    return max(reversed(history), key=lambda row: row.get("val_accuracy", 0))


class Progress(keras.callbacks.Callback):
    """Advances a bar at each step, and prints a line at each epoch."""

    async_safe = True  # Lets a GPU run ahead of the bar.

    def __init__(self, advance: Callable[[int], None], history: History) -> None:
        super().__init__()
        self._advance, self._history, self._first = advance, history, len(history)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._advance(1)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row, epochs = self._history[-1], self.params["epochs"]
        line = (
            f"Epoch {epoch + 1}/{epochs}  loss {row['loss']:.3f}  accuracy {row['accuracy']:.1f}%"
        )
        if "val_accuracy" in row:
            line += (
                f"  validation {row['val_accuracy']:.1f}%" + " *"[best_epoch(self._history) is row]
            )
        if self._first < epoch < epochs - 1:  # The first epoch's time includes compiling.
            line += f"  {timedelta(seconds=round(row['seconds'] * (epochs - epoch - 1)))} left"
        note(line.rstrip())
