"""Keras layers and losses for visual question answering. They need Keras alone."""

from keras_vqa.layers.attention import TopDownAttention
from keras_vqa.layers.co_attention import ParallelCoAttention, PartOfSpeechLayer
from keras_vqa.layers.dense import CandidateDense, GatedTanh, Projection, WeightNormDense
from keras_vqa.layers.dropout import CoherentDropout
from keras_vqa.layers.encoders import MultiPathEncoder, ResidualGRUStack
from keras_vqa.layers.fusions import (
    CompactBilinearFusion,
    ConcatFusion,
    Fusion,
    GatedProductFusion,
    MutanFusion,
    ReluProductFusion,
)
from keras_vqa.layers.losses import AnswerAccuracy, SoftmaxLoss, SoftScoreLoss
from keras_vqa.layers.packs import MaskedMean, PoolWords, QuestionStarts, SpreadImages
from keras_vqa.layers.scaling import Standardize

__all__ = [
    "AnswerAccuracy",
    "CandidateDense",
    "CoherentDropout",
    "CompactBilinearFusion",
    "ConcatFusion",
    "Fusion",
    "GatedProductFusion",
    "GatedTanh",
    "MaskedMean",
    "MultiPathEncoder",
    "MutanFusion",
    "ParallelCoAttention",
    "PartOfSpeechLayer",
    "PoolWords",
    "Projection",
    "QuestionStarts",
    "ReluProductFusion",
    "ResidualGRUStack",
    "SoftScoreLoss",
    "SoftmaxLoss",
    "SpreadImages",
    "Standardize",
    "TopDownAttention",
    "WeightNormDense",
]
