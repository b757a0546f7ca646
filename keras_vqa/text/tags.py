"""Part-of-speech tags for our own tokens, from TextBlob's lexicon and rules."""

from collections.abc import Sequence

# Penn Treebank's. A tag's id is its place here, so new ones go at the end.
TAGS = """
    <padding> <other> CC CD DT EX FW IN JJ JJR JJS LS MD NN NNP NNPS NNS PDT POS PRP PRP$ RB RBR
    RBS RP SYM TO UH VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB
""".split()
_IDS = {tag: number for number, tag in enumerate(TAGS)}


def tag_ids(tokens: Sequence[str]) -> list[int]:
    """One id for each token."""
    from textblob.en import parser  # Imports NLTK, which takes a second.

    return [_IDS.get(tag, 1) for _, tag in parser.find_tags(list(tokens))]
