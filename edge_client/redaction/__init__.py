"""Redacts a site's text before a turn whose update is sent, so that the update cannot show its words.

Every word of an instruction, a name or a caption that is not in `public_words.txt` gives way to a stand-in. A
word keeps its stand-in throughout, so "the piano" in an instruction still matches the caption that shows it.
Stand-ins are dealt in the order in which words first appear, and never by what a word is. Two sites that
differ only in such words therefore send the same update, bit for bit, and no secret or noise is needed.
"""

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from random import Random

import regex

from shared.navigation.episode import Episode
from shared.navigation.lexicon import DIRECTIONS
from shared.navigation.words import UNSPACED
from sim_bridges.features.captions import CaptionViews
from sim_bridges.house import House

# A number is a word of its own, so "Room12" still matches "room 12".
_WORD = regex.compile(
    rf"(?V1i)[{UNSPACED}]|\d+(?:st|nd|rd|th)\b|\p{{N}}+|[[\p{{L}}\p{{M}}\u200c\u200d]--[{UNSPACED}]]+"
)
_WORDS_IN_A_NAME = 2


def redact(
    episodes: Sequence[Episode], houses: Mapping[str, House], random: Random
) -> tuple[list[Episode], dict[str, House]]:
    redactor = _Redactor(random)
    # The instructions go first, so that they get real nouns while those last.
    said = [replace(episode, instruction=redactor.text(episode.instruction)) for episode in episodes]
    return said, {scan: redactor.house(house) for scan, house in houses.items()}


def is_mostly_private(text: str) -> bool:
    """Whether too little of the text would be left to learn from, as in a language that the list lacks."""
    words = _WORD.findall(_normalized(text))
    public = sum(word.casefold() in public_words() for word in words)
    return len(words) - public > public + _WORDS_IN_A_NAME


@cache
def public_words() -> frozenset[str]:
    return frozenset([*_read("public_words"), *itertools.chain(*DIRECTIONS)])


class _Redactor:
    def __init__(self, random: Random) -> None:
        self._nouns: dict[str, str] = defaultdict(_nouns(random).__next__)
        self._numbers: dict[str, str] = defaultdict(
            map(str, itertools.count(random.randrange(200, 800))).__next__
        )
        self._word = cache(self._redacted)

    def text(self, text: str) -> str:
        return str(_WORD.sub(lambda match: self._word(match[0]), _normalized(text)))

    def house(self, house: House) -> House:
        waypoints = {
            each.id: replace(
                each, names=tuple(map(self.text, each.names)), captions=tuple(map(self.text, each.captions))
            )
            for each in house.site.waypoints.values()
        }
        site, views = replace(house.site, waypoints=waypoints, demonstrations=()), house.views
        return House(
            site, CaptionViews(site.captions, views.width) if isinstance(views, CaptionViews) else views
        )

    def _redacted(self, word: str) -> str:
        folded = word.casefold()
        if folded in public_words():
            return word
        if folded[0].isnumeric() and not folded.isalpha():
            return self._numbers[folded]
        return self._nouns[folded.removesuffix("s")] + " " * _is_unspaced(word)


def _nouns(random: Random) -> Iterator[str]:
    """Yields the listed stand-ins, and then made-up words without end."""
    yield from random.sample(nouns := _read("stand_ins"), len(nouns))
    syllables = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aeiou"]
    for length in itertools.count(3):
        for parts in itertools.product(*(random.sample(syllables, len(syllables)) for _ in range(length))):
            yield "".join(parts)


def _is_unspaced(word: str) -> bool:
    return bool(regex.match(f"[{UNSPACED}]", word))


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _read(name: str) -> list[str]:
    lines = files(__package__).joinpath(f"{name}.txt").read_text("utf-8").splitlines()
    return [word for line in lines if not line.startswith("#") for word in _normalized(line).split()]
