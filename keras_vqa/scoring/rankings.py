"""Answers in order of confidence."""

from typing import NamedTuple


class Candidate(NamedTuple):
    """An answer, and the model's confidence in it from 0 to 1."""

    answer: str
    score: float


Ranking = list[Candidate]  # Best first.
