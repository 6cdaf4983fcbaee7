"""Turns words of any script into numbers, by fixed functions that are fitted on nobody's data."""

import unicodedata
import zlib

import regex

from shared.navigation.lexicon import DIRECTIONS, LANDMARKS

PADDING, END = 0, 1
_FIRST_LISTED = 2
_FIRST_HASHED = _FIRST_LISTED + len(LANDMARKS) + len(DIRECTIONS)
DIRECTION_TOKENS = range(_FIRST_LISTED + len(LANDMARKS), _FIRST_HASHED)

# Marks and joiners belong to a word: without them Hindi and Telugu fall apart at each vowel sign.
# Scripts that are written without spaces go character by character.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED}]]+|[.,\u0964]")
_LISTED = {
    word + plural: entry
    for plural in ("es", "s", "")  # in this order, so that a listed word wins over another's plural
    for entry, words in enumerate(LANDMARKS + DIRECTIONS)
    for word in words
    if len(word) > 2 or not plural
}


def split_words(text: str) -> list[str]:
    words: list[str] = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return words


def tokenize(text: str, vocabulary: int, max_words: int) -> list[int]:
    """Returns token ids below `vocabulary`: one for each of the first `max_words` words, then `END`."""
    return [_token(word, vocabulary) for word in split_words(text)[:max_words]] + [END]


def caption_column(word: str, width: int) -> int:
    """Returns the column of a caption feature that counts this word, or 0 if it names nothing visible."""
    entry = _LISTED.get(word)
    if width == 1 or (entry is not None and entry >= len(LANDMARKS)):
        return 0
    spare = width - 1 - len(LANDMARKS)
    if entry is not None:
        return 1 + entry % (width - 1)
    return 1 + len(LANDMARKS) + _hash(word) % spare if spare > 0 else 1 + _hash(word) % (width - 1)


def _token(word: str, vocabulary: int) -> int:
    entry = _LISTED.get(word)
    if entry is None:
        return _FIRST_HASHED + _hash(word) % (vocabulary - _FIRST_HASHED)
    return _FIRST_LISTED + entry


def _hash(word: str) -> int:
    return zlib.crc32(word.encode())
