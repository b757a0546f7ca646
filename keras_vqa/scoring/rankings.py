"""Answers in order of confidence."""

from typing import Any, NamedTuple


class Candidate(NamedTuple):
    """An answer, and the model's confidence in it from 0 to 1."""

    answer: str
    score: float


Ranking = list[Candidate]  # Best first.


def as_json(answers: Ranking, warnings: list[str]) -> dict[str, Any]:
    """What `keras-vqa ask --json` prints."""
    pairs = [candidate._asdict() for candidate in answers]
    return {"answers": pairs, "sure": not warnings, "warnings": warnings}
