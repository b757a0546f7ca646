"""Question files in, one kind of record out."""

from keras_vqa.questions.images import has_embedded_photos, with_distinct_images
from keras_vqa.questions.reading import read_questions
from keras_vqa.questions.records import Question, QuestionSet
from keras_vqa.questions.splits import hold_out, select_split

__all__ = [
    "Question",
    "QuestionSet",
    "has_embedded_photos",
    "hold_out",
    "read_questions",
    "select_split",
    "with_distinct_images",
]
