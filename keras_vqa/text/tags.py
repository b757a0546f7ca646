"""Part-of-speech tags for our own tokens, from TextBlob's lexicon and rules."""

from collections.abc import Sequence

from keras_vqa.text.tokens import tokenize
from keras_vqa.text.vocabulary import UNKNOWN

# Penn Treebank's. A tag's id is its place here, so new ones go at the end.
TAGS = """
    <padding> <other> CC CD DT EX FW IN JJ JJR JJS LS MD NN NNP NNPS NNS PDT POS PRP PRP$ RB RBR
    RBS RP SYM TO UH VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB
""".split()
_IDS = {tag: number for number, tag in enumerate(TAGS)}


def _tag(tokens: Sequence[str]) -> list[str]:
    from textblob.en import parser  # Imports NLTK, which takes a second.

    return [tag if tag in _IDS else TAGS[1] for _, tag in parser.find_tags(list(tokens))]


def tag_ids(tokens: Sequence[str]) -> list[int]:
    """One id for each token."""
    return [_IDS[tag] for tag in _tag(tokens)]


def part_of_speech_tags(question: str, symbols: bool = False) -> list[str]:
    """One tag for each word: what an export's `tags` input takes, joined by spaces.

    Args:
        symbols: The run's `words.symbols`.
    """
    return _tag(tokenize(question, symbols) or [UNKNOWN])
