"""The words that a model reads and the answers that it can give."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from keras_vqa.questions.records import QuestionSet
from keras_vqa.scoring.scorers import SCORERS
from keras_vqa.settings.tree import OWN_MODEL, Settings
from keras_vqa.text.tokens import tokenize

PADDING, UNKNOWN = "<padding>", "<unknown>"
UNKNOWN_ID = 1


class Vocabulary:
    """The words that a model reads and the answers that it can give.

    Attributes:
        words: A word's id is its place; the first two are padding and the unknown word.
        answers: Each class in its most common human spelling. Empty for multiple choice.
        scorer: Names the rule by which two spellings are one class.
        symbols: Whether signs such as + and < are words.
    """

    def __init__(
        self, words: Sequence[str], answers: Sequence[str], scorer: str, symbols: bool = False
    ) -> None:
        self.words, self.answers = list(words), list(answers)
        self.scorer, self.symbols = scorer, symbols
        self.word_ids = {word: number for number, word in enumerate(words)}
        self.answer_ids = {SCORERS[scorer].key(answer): at for at, answer in enumerate(answers)}

    @classmethod
    def fit(cls, questions: QuestionSet, settings: Settings) -> "Vocabulary":
        """The vocabularies of some training questions."""
        texts = Counter(question.text for question in questions)
        if settings.scores_choices or settings.model.family == OWN_MODEL:
            texts.update(choice for question in questions for choice in question.choices)
        counts: Counter[str] = Counter()
        for text, repeats in texts.items():
            for word in tokenize(text, settings.words.symbols):
                counts[word] += repeats
        words = [word for word, count in counts.most_common() if count >= settings.words.min_count]
        answers = [] if settings.scores_choices else common_answers(questions, settings.num_answers)
        return cls([PADDING, UNKNOWN, *words], answers, questions.scorer, settings.words.symbols)

    def after(self, earlier: "Vocabulary") -> "Vocabulary":
        """All of `earlier`'s words and answers under their ids, and then those that it lacks."""
        known = set(map(SCORERS[self.scorer].key, earlier.answers))
        return Vocabulary(
            earlier.words + [word for word in self.words if word not in earlier.word_ids],
            earlier.answers
            + [self.answers[at] for k, at in self.answer_ids.items() if k not in known],
            self.scorer,
            self.symbols,
        )

    def split(self, text: str) -> list[str]:
        """The words of `text`. One without any counts as one unknown word."""
        return tokenize(text, self.symbols) or [UNKNOWN]

    def encode(self, words: Sequence[str]) -> list[int]:
        """Each word's id."""
        return [self.word_ids.get(word, UNKNOWN_ID) for word in words]

    def answer_id(self, answer: str) -> int | None:
        """The class of an answer in any spelling, if it has one."""
        return self.answer_ids.get(SCORERS[self.scorer].key(answer))

    def closest_answer_id(self, answer: str) -> int | None:
        """`answer_id`, or else the commonest answer with the same words, such as `bar_stool`."""
        exact = self.answer_id(answer)
        return self.answers_by_words.get(" ".join(self.split(answer))) if exact is None else exact

    @cached_property
    def answers_by_words(self) -> dict[str, int]:
        numbered = reversed(list(enumerate(self.answers)))
        return {" ".join(self.split(answer)): at for at, answer in numbered}


def common_answers(questions: QuestionSet, count: int) -> list[str]:
    """The answers that are most often a question's consensus, then those with most votes."""
    scorer = SCORERS[questions.scorer]
    own = [question for question in questions if question.answers and not question.is_extra]
    consensus = Counter(scorer.votes(question).most_common(1)[0][0] for question in own)
    spellings: dict[str, str] = {}
    votes: dict[str, int] = defaultdict(int)
    for answer, times in Counter(a for question in own for a in question.answers).most_common():
        spellings.setdefault(scorer.key(answer), answer.strip())
        votes[scorer.key(answer)] += times
    ranked = sorted(votes, key=lambda key: (-consensus[key], -votes[key], key))
    return [spellings[key] for key in ranked[:count]]
