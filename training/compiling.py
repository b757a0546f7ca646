"""From a model and its settings to something that `fit` can train."""

import keras

from keras_vqa.errors import InputError
from keras_vqa.layers import AnswerAccuracy, SoftmaxLoss, SoftScoreLoss
from keras_vqa.layers.fusions import suits_xla
from keras_vqa.settings import Settings
from keras_vqa.training.siamese import SiameseModel

_MANY_ANSWERS = 500


def make_loss(settings: Settings) -> keras.losses.Loss:
    return SoftmaxLoss() if settings.loss == "softmax" else SoftScoreLoss()


def make_optimizer(settings: Settings, steps_per_epoch: int) -> keras.optimizers.Optimizer:
    """Its rate is a plain number, which callbacks can change. `decay_callback` lowers it."""
    given = settings.optimizer
    kind = keras.optimizers.Adam if given.name == "adam" else keras.optimizers.Adamax
    return kind(
        given.learning_rate,
        weight_decay=given.weight_decay or None,
        global_clipnorm=given.clip_norm or None,
        gradient_accumulation_steps=given.accumulate if given.accumulate > 1 else None,
        use_ema=given.average_epochs > 0,
        ema_momentum=1 - 1 / max(1, given.average_epochs * steps_per_epoch),
    )


def decay_callback(settings: Settings) -> keras.callbacks.Callback:
    """Applies `optimizer.decay`, on top of whatever other callbacks do to the rate."""
    given = settings.optimizer
    return keras.callbacks.LearningRateScheduler(
        lambda epoch, rate: rate * given.decay if epoch and not epoch % given.decay_epochs else rate
    )


def with_siamese_loss(model: keras.Model, settings: Settings) -> keras.Model:
    """`model` inside a `SiameseModel` if the settings give any tap a weight, or else itself."""
    taps = settings.siamese.weights
    if absent := taps.keys() - {layer.name for layer in model.layers} - {"output"}:
        tap = min(absent)
        raise InputError(
            f'`siamese.{tap}` would do nothing: this model has no layer named "{tap}". Set it to 0.'
        )
    if settings.siamese.center_output and "output" in taps:
        # Eq. 8's mean pulls harder on each of few logits, by about the root of their number.
        answers = keras.tree.flatten(model.output)[0].shape[-1] or _MANY_ANSWERS
        taps["output"] *= min(1, answers / _MANY_ANSWERS) ** 0.5
    return SiameseModel(model, taps, settings.siamese.center_output) if taps else model


def compile_for_training(
    model: keras.Model, settings: Settings, steps_per_epoch: int, jit_compile: bool = True
) -> keras.Model:
    """A model that returns logits, with the settings' loss, optimiser and siamese dropout."""
    if settings.optimizer.l2:
        for weight in model.trainable_weights:
            if "kernel" in weight.name:
                weight.regularizer = keras.regularizers.L2(settings.optimizer.l2)
    trainer = with_siamese_loss(model, settings)
    trainer.compile(
        make_optimizer(settings, steps_per_epoch),
        make_loss(settings),
        weighted_metrics=[AnswerAccuracy()],
        jit_compile=jit_compile and suits_xla(model),
    )
    return trainer
