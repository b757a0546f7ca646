"""What happens after each epoch's validation: the run folder, and progress."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import keras

from keras_vqa.console import note
from keras_vqa.files import replacing
from keras_vqa.runs.folder import History, RunFolder, history_row
from keras_vqa.training.checkpoints import save_checkpoint

Logs = dict[str, Any]

LAST_MODEL = "last.keras"


class SaveEpoch(keras.callbacks.Callback):
    """Keeps the best candidate, the history and a checkpoint in the run folder.

    Args:
        keep_last: Also keeps the final epoch's model, in `LAST_MODEL`.
    """

    def __init__(
        self, folder: RunFolder, candidate: keras.Model, history: History, keep_last: bool = False
    ) -> None:
        super().__init__()
        self._keep_last = keep_last
        self._folder, self._candidate, self._history = folder, candidate, history

    def on_epoch_begin(self, epoch: int, logs: Logs) -> None:
        self._began = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row = history_row(epoch, logs) | {"seconds": round(time.perf_counter() - self._began, 2)}
        self._history.append(row)
        # The checkpoint comes last: until it is written, the epoch is simply run again.
        if best_epoch(self._history) is row:
            self._folder.write_model(self._candidate)
            scores = {"accuracy": round(row["val_accuracy"], 2)} if "val_accuracy" in row else {}
            self._folder.write_scores(scores | {"epoch": row["epoch"]})
        if self._keep_last and epoch + 1 == self.params["epochs"]:
            with replacing(self._folder.path / LAST_MODEL) as temporary:
                self._candidate.save(temporary)
        write_history_if_free(self._folder, self._history)
        save_checkpoint(self._folder.checkpoint, self.model, self._history)


def write_history_if_free(folder: RunFolder, history: History) -> None:
    """Windows cannot replace the file while Excel shows it. The checkpoint has the history too."""
    try:
        folder.write_history(history)
    except PermissionError:
        note(f"{folder.history} is open in another program. It is brought up to date once closed.")


def best_epoch(history: History) -> dict[str, Any]:
    """The row with the highest validation accuracy; of equals, or without any, the last."""
    return max(reversed(history), key=lambda row: row.get("val_accuracy", 0))


class Progress(keras.callbacks.Callback):
    """Advances a bar at each step, and prints a line at each epoch.

    Args:
        interval: Gives the 95 % interval of the epoch's validation accuracy.
    """

    async_safe = True  # Lets a GPU run ahead of the bar.

    def __init__(
        self, advance: Callable[[int], None], history: History, interval: Callable[[], list[float]]
    ) -> None:
        super().__init__()
        self._advance, self._history, self._interval = advance, history, interval
        self._first = len(history)

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._advance(1)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row, epochs = self._history[-1], self.params["epochs"]
        line = f"Epoch {epoch + 1}/{epochs}  loss {row['loss']:.3f}"
        if "val_accuracy" in row:
            low, high = self._interval()
            line += f"  validation {row['val_accuracy']:.1f}% ({low:.1f} to {high:.1f})"
            line += " *" if best_epoch(self._history) is row else "  "
        if self._first < epoch < epochs - 1:  # The first epoch's time includes compiling.
            line += f"  {timedelta(seconds=round(row['seconds'] * (epochs - epoch - 1)))} left"
        note(line.rstrip())
