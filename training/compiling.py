"""From a model and its settings to something that `fit` can train."""

import keras

from keras_vqa.layers import AnswerAccuracy, SoftmaxLoss, SoftScoreLoss
from keras_vqa.models.building import suits_xla
from keras_vqa.settings import Settings
from keras_vqa.training.siamese import SiameseModel

_TAPS = ("output", "fusion", "question", "vision")


def make_loss(settings: Settings) -> keras.losses.Loss:
    return SoftmaxLoss() if settings.loss == "softmax" else SoftScoreLoss()


def make_optimizer(settings: Settings, steps_per_epoch: int) -> keras.optimizers.Optimizer:
    given = settings.optimizer
    updates = max(1, steps_per_epoch // given.accumulate)
    rate = keras.optimizers.schedules.ExponentialDecay(
        given.learning_rate, given.decay_epochs * updates, given.decay, staircase=True
    )
    kind = keras.optimizers.Adam if given.name == "adam" else keras.optimizers.Adamax
    return kind(
        rate,
        weight_decay=given.weight_decay or None,
        global_clipnorm=given.clip_norm or None,
        gradient_accumulation_steps=given.accumulate if given.accumulate > 1 else None,
        use_ema=given.average_epochs > 0,
        ema_momentum=1 - 1 / max(1, given.average_epochs * steps_per_epoch),
    )


def compile_for_training(
    model: keras.Model, settings: Settings, steps_per_epoch: int, jit_compile: bool = True
) -> keras.Model:
    """`model` compiled as the settings say, inside a `SiameseModel` if any tap has a weight."""
    if settings.optimizer.l2:
        for weight in model.trainable_weights:
            if "kernel" in weight.name:
                weight.regularizer = keras.regularizers.L2(settings.optimizer.l2)
    present = {layer.name for layer in model.layers}
    taps = {tap: w for tap in _TAPS if (w := getattr(settings.siamese, tap)) and tap in present}
    trainer = SiameseModel(model, taps) if taps else model
    trainer.compile(
        make_optimizer(settings, steps_per_epoch),
        make_loss(settings),
        weighted_metrics=[AnswerAccuracy()],
        jit_compile=jit_compile and suits_xla(model),
    )
    return trainer
