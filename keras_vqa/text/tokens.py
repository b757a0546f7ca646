"""The two rules that split text into words.

Their patterns are valid in both the `regex` module and RE2, so an exported graph uses them too.
RE2 cannot look around, and the export needs every Unicode class to stand inside brackets.
"""

import unicodedata

import regex

Rewrites = tuple[tuple[str, str], ...]

_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
# Scripts written without spaces give a word for each character.
_UNSPACED = ("([" + "".join(rf"\p{{{s}}}" for s in _UNSPACED_SCRIPTS) + r"][\p{M}]*)", r" \1 ")
_HYPHEN_AFTER_LETTER = (r"([\p{L}\p{M}])-([\p{L}\p{N}])", r"\1 \2")

_WITHOUT_SYMBOLS: Rewrites = ((r"[^\p{L}\p{M}\p{N}]+", " "), _UNSPACED)
_WITH_SYMBOLS: Rewrites = (
    ("[\ufe0e\ufe0f]", ""),  # These only choose how an emoji is drawn.
    ("[\u2010-\u2013\u2212\ufe63\uff0d]", "-"),
    ("!=", "≠"),
    ("[`´’]", "'"),
    (r"""[^\p{L}\p{M}\p{N}\p{S}%‰#&@*/\\§′″％＃＆＠＊／.,:'"-]+""", " "),
    _UNSPACED,
    # Stops count only in a number (1.5, 3:30), and quotes only after one (5' 3").
    (r"[.,:]+([^\p{N}]|$)", r" \1"),
    (r"([\p{L}\p{M}])[.,:]+", r"\1 "),
    (r"""(^|[^\p{N}'"])['"]+""", r"\1 "),
    # A hyphen inside a word is a space. Twice, since a match takes up the b of a-b-c.
    _HYPHEN_AFTER_LETTER,
    _HYPHEN_AFTER_LETTER,
    (r"([\p{N}])-([\p{L}])", r"\1 \2"),
    (r"([^\p{L}\p{M}\p{N} ][\p{M}]*)", r" \1 "),
)

# By `symbols`. Applied in order to lower-case NFC text, which is then split at spaces.
REWRITES = {False: _WITHOUT_SYMBOLS, True: _WITH_SYMBOLS}

_COMPILED = {
    symbols: [(regex.compile(pattern), replacement) for pattern, replacement in rewrites]
    for symbols, rewrites in REWRITES.items()
}
_ASCII_SPACES = {code: " " for code in range(128) if not chr(code).isalnum()}
_HAS_NO_SYMBOL = regex.compile(r"""[A-Za-z ?!.,'"]*|[A-Za-z0-9 ?!]*""").fullmatch


def tokenize(text: str, symbols: bool = False) -> list[str]:
    """Lower-case runs of letters and digits.

    Args:
        symbols: Also gives a word for each symbol, sign and emoji. A sentence's punctuation
            and a hyphen inside a word are still dropped.

    >>> tokenize("Is the T-shirt >5?"), tokenize("Is the T-shirt >5?", symbols=True)
    (['is', 'the', 't', 'shirt', '5'], ['is', 'the', 't', 'shirt', '>', '5'])
    """
    if _HAS_NO_SYMBOL(text) if symbols else text.isascii():  # The same result, much sooner.
        return text.lower().translate(_ASCII_SPACES).split()
    text = unicodedata.normalize("NFC", text.lower())
    for pattern, replacement in _COMPILED[symbols]:
        text = pattern.sub(replacement, text)
    return text.split()
