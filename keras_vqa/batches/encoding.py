"""Questions as ragged arrays of ids, ready to be gathered into batches."""

from functools import cache

import numpy as np

from keras_vqa.allocator import collection_paused
from keras_vqa.batches.ragged import Ragged
from keras_vqa.errors import InputError
from keras_vqa.inputs import Signature
from keras_vqa.questions import QuestionSet
from keras_vqa.scoring import SCORERS
from keras_vqa.settings import Settings
from keras_vqa.text import Vocabulary, tag_ids


class EncodedQuestions:
    """What a model needs of each question.

    Attributes:
        tokens, tags: A row for each question.
        num_cut: How many questions have more words than the model reads.
        choices: For each question, its rows of `choice_tokens`.
        classes: For each question, the answers (or choices) that got votes.
        worth, votes: Their targets and their numbers of votes.
    """

    @collection_paused()
    def __init__(
        self,
        questions: QuestionSet,
        vocabulary: Vocabulary,
        settings: Settings,
        signature: Signature,
    ) -> None:
        self.word_limit = limit = signature.word_limit(settings.words.limit)
        split, takes_choices = cache(vocabulary.split), "choices" in signature
        token_ids = cache(lambda text: vocabulary.encode(split(text)[:limit]))
        self.tokens = Ragged([token_ids(question.text) for question in questions])
        self.num_cut = sum(len(split(question.text)) > limit for question in questions)
        if "tags" in signature:
            tags = cache(lambda text: tag_ids(split(text)[:limit]))
            self.tags = Ragged([tags(question.text) for question in questions])
        self.num_classes = len(vocabulary.answers)
        if takes_choices:
            if bare := [question for question in questions if not question.choices]:
                raise InputError(
                    f"This model picks among choices, and {len(bare):,} question(s) have none, "
                    f"such as {bare[0].text!r}. Add a choices column, or ask with `choices`."
                )
            rows: dict[str, int] = {}
            self.choices = Ragged(
                [[rows.setdefault(c, len(rows)) for c in q.choices] for q in questions]
            )
            longest = signature.word_limit(settings.words.limit, "choice_words")
            self.choice_tokens = Ragged([vocabulary.encode(split(c)[:longest]) for c in rows])
            self.num_classes = signature.room("choices", int(self.choices.lengths.max()))

        scorer, known = SCORERS[vocabulary.scorer], vocabulary.answer_ids
        classes, votes, worth = [], [], []
        for question in questions:
            if takes_choices:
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

    def targets(
        self, questions: np.ndarray, random: np.random.Generator | None = None
    ) -> np.ndarray:
        """Soft scores, or with `random` one answer drawn in proportion to its votes.

        `questions` holds numbers in any shape, with -1 in an empty slot.
        """
        targets = np.zeros((questions.size, self.num_classes), "float32")
        (slots,) = np.nonzero(questions.ravel() >= 0)
        rows = questions.ravel()[slots]
        owner, _, classes = self.classes.gather(rows)
        if random is None:
            targets[slots[owner], classes] = self.worth.gather(rows)[2]
        else:
            # The first to arrive in an exponential race is a draw in proportion to the rates.
            arrival = random.exponential(size=len(owner)) / self.votes.gather(rows)[2]
            order = np.lexsort((arrival, owner))
            winners = order[np.unique(owner[order], return_index=True)[1]]
            targets[slots[owner[winners]], classes[winners]] = 1
        return targets.reshape(*questions.shape, self.num_classes)

    def mean_targets(self) -> np.ndarray:
        """Each class's soft score, averaged over the questions."""
        totals = np.bincount(self.classes.values, self.worth.values, self.num_classes)
        return totals / len(self.classes.lengths)

    def ceiling(self) -> float:
        """The percentage that always giving the best known answer would score."""
        owner, _, worth = self.worth.gather(np.arange(len(self.worth.lengths)))
        best = np.zeros(len(self.worth.lengths))
        np.maximum.at(best, owner, worth)
        return float(100 * best.mean())
