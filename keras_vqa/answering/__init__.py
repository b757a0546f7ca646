"""Trained runs: loading, asking, predicting and evaluating."""

from keras_vqa.answering.answer import Answer
from keras_vqa.answering.ensembles import predict_together
from keras_vqa.answering.run import Run, load

__all__ = ["Answer", "Run", "load", "predict_together"]
