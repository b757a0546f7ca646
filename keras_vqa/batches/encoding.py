"""Questions as ragged arrays of ids, ready to be gathered into batches."""

from functools import cache

import numpy as np

from keras_vqa.allocator import collection_paused
from keras_vqa.batches.ragged import Ragged
from keras_vqa.errors import InputError
from keras_vqa.questions import QuestionSet
from keras_vqa.scoring import SCORERS
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary, tag_ids, words_read


class EncodedQuestions:
    """What a model with these settings needs of each question.

    Attributes:
        tokens, tags: A row for each question.
        choices: For each question, its rows of `choice_tokens`.
        classes: For each question, the answers (or choices) that got votes.
        worth, votes: Their targets and their numbers of votes.
    """

    @collection_paused()
    def __init__(self, questions: QuestionSet, vocabulary: Vocabulary, settings: Settings) -> None:
        @cache
        def token_ids(text: str) -> list[int]:
            return vocabulary.encode(words_read(text, settings.words.limit))

        self.tokens = Ragged([token_ids(question.text) for question in questions])
        if "tags" in settings.input_names:
            tags = cache(lambda text: tag_ids(words_read(text, settings.words.limit)))
            self.tags = Ragged([tags(question.text) for question in questions])
        self.num_classes = len(vocabulary.answers)
        if settings.scores_choices:
            if bare := [question for question in questions if not question.choices]:
                raise InputError(
                    f"This model picks among choices, and {len(bare):,} question(s) have none, "
                    f"such as {bare[0].text!r}. Add a choices column, or --choice for `ask`."
                )
            rows: dict[str, int] = {}
            self.choices = Ragged(
                [[rows.setdefault(c, len(rows)) for c in q.choices] for q in questions]
            )
            self.choice_tokens = Ragged([token_ids(choice) for choice in rows])
            self.num_classes = int(self.choices.lengths.max())

        scorer, known = SCORERS[vocabulary.scorer], vocabulary.answer_ids
        classes, votes, worth = [], [], []
        for question in questions:
            if settings.scores_choices:
                known = {scorer.key(choice): at for at, choice in enumerate(question.choices)}
            counts = {known[key]: n for key, n in scorer.votes(question).items() if key in known}
            classes.append(tuple(counts))
            votes.append(tuple(counts.values()))
            worth.append([scorer.worth(n, len(question.answers)) for n in counts.values()])
        self.classes, self.votes, self.worth = (
            Ragged(classes),
            Ragged(votes),
            Ragged(worth, "float32"),
        )

    def targets(self, rows: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        """Soft scores, or with `random` one answer drawn in proportion to its votes."""
        targets = np.zeros((len(rows), self.num_classes), "float32")
        owner, _, classes = self.classes.gather(rows)
        if random is None:
            targets[owner, classes] = self.worth.gather(rows)[2]
        else:
            # The first to arrive in an exponential race is a draw in proportion to the rates.
            arrival = random.exponential(size=len(owner)) / self.votes.gather(rows)[2]
            order = np.lexsort((arrival, owner))
            winners = order[np.unique(owner[order], return_index=True)[1]]
            targets[owner[winners], classes[winners]] = 1
        return targets

    def ceiling(self) -> float:
        """The percentage that always giving the best known answer would score."""
        owner, _, worth = self.worth.gather(np.arange(len(self.worth.lengths)))
        best = np.zeros(len(self.worth.lengths))
        np.maximum.at(best, owner, worth)
        return float(100 * best.mean())
