"""Keras layers and losses for visual question answering. They need Keras alone."""

from keras_vqa.layers.alignment import AnswerEvidence, FixedProjection, PickWords, RelativeAttention
from keras_vqa.layers.attention import TopDownAttention
from keras_vqa.layers.co_attention import ParallelCoAttention, PartOfSpeechLayer
from keras_vqa.layers.dense import CandidateDense, GatedTanh, Projection, WeightNormDense
from keras_vqa.layers.dropout import CoherentDropout
from keras_vqa.layers.embedding import Embedding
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
from keras_vqa.layers.members import AverageMembers, MemberDense, MixMembers
from keras_vqa.layers.packs import MaskedMean, PoolWords, QuestionStarts, SpreadImages
from keras_vqa.layers.scaling import Standardize

__all__ = [
    "AnswerAccuracy",
    "AnswerEvidence",
    "AverageMembers",
    "CandidateDense",
    "CoherentDropout",
    "CompactBilinearFusion",
    "ConcatFusion",
    "Embedding",
    "FixedProjection",
    "Fusion",
    "GatedProductFusion",
    "GatedTanh",
    "MaskedMean",
    "MemberDense",
    "MixMembers",
    "MultiPathEncoder",
    "MutanFusion",
    "ParallelCoAttention",
    "PartOfSpeechLayer",
    "PickWords",
    "PoolWords",
    "Projection",
    "QuestionStarts",
    "RelativeAttention",
    "ReluProductFusion",
    "ResidualGRUStack",
    "SoftScoreLoss",
    "SoftmaxLoss",
    "SpreadImages",
    "Standardize",
    "TopDownAttention",
    "WeightNormDense",
]
