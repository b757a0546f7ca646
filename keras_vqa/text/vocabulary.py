"""The words that a model reads and the answers that it can give."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from keras_vqa.questions import QuestionSet
from keras_vqa.scoring import SCORERS
from keras_vqa.settings import Settings
from keras_vqa.text.tokens import tokenize

PADDING, UNKNOWN = "<padding>", "<unknown>"
UNKNOWN_ID = 1


class Vocabulary:
    """Both vocabularies.

    Attributes:
        words: A word's id is its place; the first two are padding and the unknown word.
        answers: Each class in its most common human spelling. Empty for multiple choice.
        scorer: Names the rule by which two spellings are one class.
    """

    def __init__(self, words: Sequence[str], answers: Sequence[str], scorer: str) -> None:
        self.words, self.answers, self.scorer = list(words), list(answers), scorer
        self.word_ids = {word: number for number, word in enumerate(words)}
        self.answer_ids = {SCORERS[scorer].key(answer): at for at, answer in enumerate(answers)}

    @classmethod
    def fit(cls, questions: QuestionSet, settings: Settings) -> "Vocabulary":
        """The vocabularies of some training questions."""
        texts = Counter(question.text for question in questions)
        if settings.scores_choices:
            texts.update(choice for question in questions for choice in question.choices)
        counts: Counter[str] = Counter()
        for text, repeats in texts.items():
            for word in tokenize(text):
                counts[word] += repeats
        words = [word for word, count in counts.most_common() if count >= settings.words.min_count]
        answers = [] if settings.scores_choices else common_answers(questions, settings.num_answers)
        return cls([PADDING, UNKNOWN, *words], answers, questions.scorer)

    def encode(self, tokens: Sequence[str]) -> list[int]:
        return [self.word_ids.get(token, UNKNOWN_ID) for token in tokens]

    def answer_id(self, answer: str) -> int | None:
        return self.answer_ids.get(SCORERS[self.scorer].key(answer))


def words_read(text: str, limit: int | None) -> list[str]:
    """The words of `text` that a model sees: at least one, and at most `limit`."""
    return tokenize(text)[:limit] or [UNKNOWN]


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
