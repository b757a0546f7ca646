"""The official VQA accuracy, as the GT-Vision-Lab script has computed it since March 2021."""

import re
from collections.abc import Sequence
from functools import lru_cache

MARKS = ';/[]"{}()=+\\_-><@`,?!'
_FULL_STOP = re.compile(r"\.(?!\d)")
_THOUSANDS = re.compile(r"\d,\d")
_NUMBERS = "zero one two three four five six seven eight nine ten".split()
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS)} | {"none": "0"}
_CONTRACTED = """
    'ow's'at 'twas ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't
    hadn't've hasn't haven't he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am
    might've mightn't mightn't've must've mustn't needn't not've o'clock oughtn't shan't she'd've
    should've shouldn't shouldn't've somebody'd've somebody'll somebody's someone'd someone'd've
    someone'll someone's something'd something'd've something'll that's there'd there'd've
    there're there's they'd they'd've they'll they're they've wasn't we'd've we've weren't what'll
    what're what's what've when's where'd where's where've who'd who'd've who'll who's who've
    why'll why're why's won't would've wouldn't wouldn't've y'all y'all'd've y'all'll you'd
    you'd've you'll you're you've
""".split()
_CONTRACTIONS = {
    word[:at] + word[at + 1 :]: word
    for word in _CONTRACTED
    for at, character in enumerate(word)
    if character == "'"
} | {"somebody'd": "somebodyd"}  # The official table has this entry backwards.
_ARTICLES = ("a", "an", "the")
CHANGED_WORDS = (*_DIGITS, *_CONTRACTIONS, *_ARTICLES)


def _trim(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=2**18)
def normalize_answer(answer: str) -> str:
    """Even out punctuation, case, number words, articles and apostrophes."""
    given = answer = _trim(answer)
    has_thousands = _THOUSANDS.search(given)
    for mark in MARKS:
        if mark in given:
            deleted = has_thousands or f"{mark} " in given or f" {mark}" in given
            answer = answer.replace(mark, "" if deleted else " ")
    answer = _FULL_STOP.sub("", answer, count=32)  # The official script's own accidental limit.
    words = (_DIGITS.get(word, word) for word in answer.lower().split())
    return " ".join(_CONTRACTIONS.get(w, w) for w in words if w not in _ARTICLES)


def vote_score(matches: int, votes: int) -> float:
    """The mean of `min(1, matches / 3)` as each vote is left out in turn."""
    return (matches * min(1, (matches - 1) / 3) + (votes - matches) * min(1, matches / 3)) / votes


def vqa_accuracy(prediction: str, answers: Sequence[str]) -> float:
    # Unanimous answers are not normalised, which protects text read from the image.
    clean = _trim if len({_trim(answer) for answer in set(answers)}) == 1 else normalize_answer
    return vote_score([clean(answer) for answer in answers].count(clean(prediction)), len(answers))


def vizwiz_accuracy(prediction: str, answers: Sequence[str]) -> float:
    """As VizWiz's own script has it: the people's answers are never normalised."""
    # Ten people answered. An empty answer is not kept, but counts as a vote.
    return vote_score(answers.count(normalize_answer(prediction)), max(len(answers), 10))
