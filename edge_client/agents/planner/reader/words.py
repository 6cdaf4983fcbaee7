"""Splits text into words and marks, each with a key by which it is compared with the words of a name.

"Room12", "room 012", "rooms twelve" and "ROOM_12" all have the keys "room" and "12".
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import regex

from shared.navigation.words import UNSPACED

_WORD = regex.compile(
    rf"""(?V1x) (?<=\p{{L}}\ )(?:no\.|nr\.?|number)(?=\ ?\d)(*SKIP)(*FAIL)
    | [{UNSPACED}] | \d+(?:st|nd|rd|th)\b | \d+ | [[\p{{L}}\p{{M}}\u200c\u200d]--[{UNSPACED}]]+
    | (?<=\w)['\u2019](?=\w) | (?<=\d\ ?)[-\u2013](?=\ ?\d) | (?<=\s)[-\u2013\u2014](?=\s) | [-=]*>|\u2192 | &
    | (?<!\b(?:dr|mr|mrs|ms|prof|st|nr|no|rm))\.(?!\d) | [,?!;:\n\u3001\u3002\u0964\u060c]""",
    regex.IGNORECASE,
)
_SAME_MARKS = {"\u2019": "'", "\u2013": "-", "\u2014": "-", "&": "and", "\u2192": "to", "\n": "."}
_SAME_MARKS |= {"\u3001": ",", "\u060c": ",", "\u3002": ".", "\u0964": "."}
_ACCENTS = regex.compile(r"[\u0300-\u036f]|(?<=[aou])e")  # German writes "ue" for "ü"

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: number for number, word in enumerate(_UNITS.split())}
_NUMBERS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_WITHIN_NUMBERS = ("oh", "o", "hundred")


class Word(NamedTuple):
    text: str  # in lower case
    key: str  # without accents or a plural, with a number in digits, and empty for a mark
    start: int  # in the text, once that is `normalized`
    end: int


def normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def read_words(text: str, most: int | None = None) -> list[Word]:
    found = (
        Word(said := _spelt(match[0].casefold()), key_of(said), *match.span())
        for match in islice(_WORD.finditer(normalized(text)), most)
    )
    return list(_with_spoken_numbers(list(found)))


def keys_of(text: str) -> tuple[str, ...]:
    return tuple(word.key for word in read_words(text) if word.key)


@lru_cache(maxsize=2**16)
def key_of(word: str) -> str:
    if word.isdecimal():
        return "".join(str(unicodedata.decimal(digit)) for digit in word).lstrip("0") or "0"
    if not word[0].isalnum():
        return ""
    word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    for plural, singular in (("ies", "y"), ("lves", "lf"), ("xes", "x"), ("ches", "ch"), ("sses", "ss")):
        if word.endswith(plural) and len(word) > len(plural):
            return word.removesuffix(plural) + singular
    return word.removesuffix("s") if len(word) > 3 and not word.endswith("ss") else word


def _spelt(word: str) -> str:
    return "to" if word.endswith(">") else _SAME_MARKS.get(word, word)


def _with_spoken_numbers(words: Sequence[Word]) -> Iterator[Word]:
    """Yields the words with each spoken number as one word."""
    first = 0
    while first < len(words):
        end = first + 1
        if words[first].text in _NUMBERS:
            while end < len(words) and _continues_number(words, end):
                end += 1
            digits = _in_digits([word.text for word in words[first:end]])
            yield Word(
                digits if end > first + 1 else words[first].text,
                digits,
                words[first].start,
                words[end - 1].end,
            )
        else:
            yield words[first]
        first = end


def _continues_number(words: Sequence[Word], place: int) -> bool:
    before, word, after = (words[n].text if n < len(words) else "" for n in range(place - 1, place + 2))
    return (
        word in _NUMBERS
        or word in _WITHIN_NUMBERS
        or ((before, word) == ("hundred", "and") and after in _NUMBERS)
    )


def _in_digits(spoken: Sequence[str]) -> str:
    """Returns 121 for "one two one", "one twenty-one" or "one hundred and twenty-one"."""
    digits, zeros = "", 0  # the last `zeros` digits are there to be filled
    for word in spoken:
        if word == "hundred":
            digits, zeros = digits + "00", 2
        elif word != "and":
            number = _NUMBERS.get(word, 0)
            said = str(number)
            digits = digits[: len(digits) - len(said)] + said if len(said) <= zeros else digits + said
            zeros = int(number >= 20)
    return digits.lstrip("0") or "0"
