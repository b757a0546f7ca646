"""Text in, ids out."""

from keras_vqa.text.glove import read_glove
from keras_vqa.text.tags import TAGS, part_of_speech_tags, tag_ids
from keras_vqa.text.tokens import tokenize
from keras_vqa.text.vocabulary import Vocabulary

__all__ = [
    "TAGS",
    "Vocabulary",
    "part_of_speech_tags",
    "read_glove",
    "tag_ids",
    "tokenize",
]
