"""The benchmarks' scores and results files."""

from keras_vqa.scoring.confidence import calibration_bins, calibration_error
from keras_vqa.scoring.intervals import interval
from keras_vqa.scoring.rankings import Candidate, Ranking
from keras_vqa.scoring.results import score, write_results
from keras_vqa.scoring.scorers import SCORERS, Scorer, accuracies, score_answers
from keras_vqa.scoring.vqa import normalize_answer

__all__ = [
    "SCORERS",
    "Candidate",
    "Ranking",
    "Scorer",
    "accuracies",
    "calibration_bins",
    "calibration_error",
    "interval",
    "normalize_answer",
    "score",
    "score_answers",
    "write_results",
]
