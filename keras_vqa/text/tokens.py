"""The one rule that splits text into words.

Its patterns are valid in both the `regex` module and RE2, so an exported graph uses them too.
"""

import unicodedata

import regex

_UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")

# Applied in order to lower-case text, which is then split at spaces.
REWRITES = (
    (r"[^\p{L}\p{M}\p{N}]+", " "),
    # Scripts written without spaces give a word for each character.
    ("([" + "".join(rf"\p{{{script}}}" for script in _UNSPACED_SCRIPTS) + r"]\p{M}*)", r" \1 "),
)
_COMPILED = [(regex.compile(pattern), replacement) for pattern, replacement in REWRITES]
_ASCII_SPACES = {code: " " for code in range(128) if not chr(code).isalnum()}


def tokenize(text: str) -> list[str]:
    """Lower-case runs of letters and digits."""
    if text.isascii():  # The same result, several times sooner.
        return text.lower().translate(_ASCII_SPACES).split()
    text = unicodedata.normalize("NFC", text.lower())
    for pattern, replacement in _COMPILED:
        text = pattern.sub(replacement, text)
    return text.split()
