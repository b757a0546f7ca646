"""Siamese dropout, and training into run folders."""

from keras_vqa.training.compiling import compile_for_training
from keras_vqa.training.data import TrainingData, prepare
from keras_vqa.training.fitting import fit, train
from keras_vqa.training.siamese import SiameseModel

__all__ = ["SiameseModel", "TrainingData", "compile_for_training", "fit", "prepare", "train"]
