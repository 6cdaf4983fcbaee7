"""Which of a set of known words was meant."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

from edge_client.agents.planner.features import landmark_key

_ACCENTS = regex.compile(r"[\u0300-\u036f]")
_ENDING = regex.compile(r"(?<=\w{4})(ing|er|e)$")


def plain(word: str) -> str:
    """Without its accents and its plural."""
    if not word.isascii():
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    return word.removesuffix("s") if len(word) > 3 else word


class Spelling:
    def __init__(self, known: Iterable[str]) -> None:
        self._plain: dict[str, list[str]] = defaultdict(list)
        self._synonyms: dict[str, list[str]] = defaultdict(list)
        for word in known:
            self._plain[plain(word)].append(word)
            self._synonyms[landmark_key(word)].append(word)
        self._spellings = [word for word in self._plain if _is_spelt(word)]

    def same(self, word: str) -> list[str]:
        return self._plain.get(plain(word), [])

    def similar(self, word: str) -> list[str]:
        """Its synonyms, or else what it is a slip for. A number stands only for itself."""
        if not _is_spelt(word):
            return []
        if (key := landmark_key(word)).startswith("#"):  # a common word, so it is spelt as it was meant
            return self._synonyms.get(key, [])
        word = plain(word)
        near = process.extract(
            word, self._spellings, scorer=OSA.distance, score_cutoff=2 if len(word) > 6 else 1, limit=None
        )
        slips = [(spelling, distance) for spelling, distance, _ in near if _is_slip(word, spelling)]
        meant = [spelling for spelling, distance in slips if distance == slips[0][1]]
        return [known for each in meant or self._other_forms(word) for known in self._plain[each]]

    def _other_forms(self, word: str) -> list[str]:
        """ "Physio" for physiotherapy, "charge" for charging, or a name with another language's ending."""
        stem = _ENDING.sub("", word)
        return [
            spelling
            for spelling in self._spellings
            if spelling.startswith(stem)
            or (len(spelling) > 3 and word.startswith(spelling) and len(word) - len(spelling) <= 3)
        ]


def _is_spelt(word: str) -> bool:
    return len(word) > 2 and not word[0].isdigit()


def _is_slip(word: str, spelling: str) -> bool:
    """In a short word, another letter makes another word: "safe" is not "cafe", nor "bar" "bay"."""
    if len(word) != len(spelling) or sorted(word) == sorted(spelling):
        return True
    return len(word) > 5 or (len(word) > 3 and word[0] == spelling[0])
