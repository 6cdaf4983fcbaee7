"""Finds a site's names as people say them.

A name that is said in full, though perhaps misspelt, is a *mention*, and is found before the reader runs. Any
other wording, such as a short form, a bare number or a synonym, is looked up only once the reader has found
that it stands for a place. So "201" is a room in "take this to 201", and "2" is no dock in "bring 2 towels".
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib.resources import files
from itertools import takewhile
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from edge_client.agents.planner.reader.words import Word, key_of, keys_of
from shared.navigation.lexicon import DIRECTIONS

Keys = tuple[str, ...]
Waypoints = frozenset[int]

MOST_IN_A_RANGE = 32

_ARTICLES = frozenset(keys_of("the a an your my our der die das den dem le la les l el los las"))
_OPTIONAL = frozenset(
    keys_of("the of s room rm area number no nr zone space spot corner")
)  # "the kitchen area"
_SMALL_WORDS = {key_of(word) for entry in (*DIRECTIONS, ("i", "me", "us", "we")) for word in entry}
_GROUPS = frozenset(keys_of("men women children ladies kids baby guest people"))  # "the children's ward"
_VERBS = ("return", "store", "dock", "park", "charge", "pack", "check", "sort", "print", "lift", "dispatch")
_RANGE_WORDS = ("-", "thru", "through", "till", "until", "bis")
_LETTERS = """alpha/alfa/ay bravo/bee charlie/see/cee delta/dee echo/ee foxtrot/ef golf/gee hotel/aitch
    india/eye juliet/jay kilo/kay lima/el mike/em november/en oscar papa/pee quebec/cue romeo sierra/ess
    tango/tee uniform victor/vee whiskey xray/ex yankee zulu/zed/zee"""
_LETTER_OF = {
    key_of(word): letter
    for letter, words in zip("abcdefghijklmnopqrstuvwxyz", _LETTERS.split(), strict=True)
    for word in words.split("/")
}
_LONGEST_SYNONYM = 4  # words


class Mention(NamedTuple):
    start: int  # among the instruction's words
    end: int
    places: tuple[
        Waypoints, ...
    ]  # the waypoints that have the name; a range such as "docks 1 to 3" has several
    name: Keys  # as the site spells it
    is_plural: bool = False


class NameFinder:
    """An index of a site's names. `is_word` tells real words, which are never taken for slips.

    A `learnt` name takes no short form from a given one.
    """

    def __init__(
        self,
        names: Iterable[tuple[Keys, int]],
        is_word: Callable[[str], bool],
        learnt: Sequence[tuple[Keys, int]] = (),
    ) -> None:
        self._is_word, self._learnt = is_word, {name for name, _ in learnt}
        waypoints: dict[Keys, set[int]] = defaultdict(set)
        for keys, waypoint in [*names, *learnt]:
            if name := without_article(keys):
                waypoints[name].add(waypoint)
        self.waypoints = {name: frozenset(each) for name, each in waypoints.items()}
        self._by_spelling: dict[str, list[Keys]] = defaultdict(list)
        self._with_key: dict[str, set[Keys]] = defaultdict(set)
        for name in self.waypoints:
            self._by_spelling[_unspaced(name)].append(name)
            for key in name:
                self._with_key[key].add(name)
        self._by_nickname: dict[str, list[Keys]] = defaultdict(list)
        for name in self.waypoints:
            for spelling in set(map(_unspaced, _nicknames(name))):
                self._by_nickname[spelling].append(name)
        self._beginnings = {
            each[:n] for each in (*self._by_spelling, *self._by_nickname) for n in (1, 2, 3, 4)
        }
        self._spelt = sorted(key for key in self._with_key if not key.isdecimal())
        self._longest = 2 + max(map(len, self.waypoints), default=0)

    def has_word(self, key: str) -> bool:
        return key in self._with_key

    def mentions(self, words: Sequence[Word]) -> list[Mention]:
        """Returns the names that are said in full, in their order. Where they overlap, the longest wins."""
        keys = [self._respelt(word) for word in words] if self.waypoints else []
        found = [*self._ranges(words, keys), *self._whole_names(words, keys)]
        chosen: list[Mention] = []
        taken: set[int] = set()
        for mention in sorted(found, key=lambda each: (each.start - each.end, each.start)):
            if taken.isdisjoint(span := range(mention.start, mention.end)):
                taken.update(span)
                chosen.append(mention)
        return sorted(chosen)

    def look_up(self, words: Sequence[Word], after: Keys = ()) -> list[Keys]:
        """Returns the names that a phrase may stand for.

        A bare number goes with the name that it comes `after`.
        """
        keys = without_article(tuple(filter(None, map(self._respelt, words))))
        if not keys:
            return []
        is_listed = len(keys) == 1 and _is_index(keys[0]) and after[:-1] and _is_index(after[-1])
        if is_listed and (listed := self._spelt_as((*after[:-1], _LETTER_OF.get(keys[0], keys[0])))):
            return listed
        telling = tuple(key for key in keys if key not in _OPTIONAL) or keys
        for wording in (keys, telling):
            forms = list(_with_synonyms(wording))
            for search in (self._spelt_as, self._containing):
                if found := search(wording) or [name for form in forms for name in search(form)]:
                    return sorted(set(found) - self._learnt or set(found))
        numbers, rest = (tuple(key for key in keys if key.isdecimal() == wanted) for wanted in (True, False))
        if numbers and ("room",) in _synonyms().get(rest, ()):  # "Zimmer 12", where the name is just "12"
            return self._containing(numbers)
        return self._by_initials.get("".join(keys), [])

    def waypoints_of(self, names: Iterable[Keys]) -> Waypoints:
        return frozenset().union(*(self.waypoints[name] for name in names))

    def _whole_names(self, words: Sequence[Word], keys: Sequence[str]) -> Iterator[Mention]:
        for start in (place for place, key in enumerate(keys) if _unspaced([key])[:4] in self._beginnings):
            said: list[str] = []
            for end in range(start, min(len(keys), start + self._longest)):
                if not keys[end] and words[end].text not in "'-":
                    break
                if not (key := keys[end]):
                    continue
                said.append(_LETTER_OF.get(key, key) if said and not self.has_word(key) else key)
                names = self._spelt_as(said) or self._nicknamed(said, words, start, end)
                if names and not is_everyday(said) and not _is_a_verb(words, start, end):
                    is_plural = any(w.text.endswith("s") and w.text != w.key for w in words[start : end + 1])
                    yield Mention(start, end + 1, (self.waypoints_of(names),), names[0], is_plural)

    def _nicknamed(self, said: Sequence[str], words: Sequence[Word], first: int, last: int) -> list[Keys]:
        """Returns the names with this nickname, unless it is used as in "the nurse" or "a 2 litre bottle"."""
        if not (names := self._by_nickname.get(_unspaced(said))):
            return []
        if said[-1].isdecimal():
            is_spaced = said[0] == "a" and words[first].end < words[last].start
            return [] if is_spaced and any(word.key for word in words[last + 1 : last + 2]) else names
        return [] if first and words[first - 1].key in _ARTICLES else names

    def _ranges(self, words: Sequence[Word], keys: Sequence[str]) -> Iterator[Mention]:
        """Yields "docks 1 thru 3" and "201-205". "To" makes one only after a plural: "rooms 1 to 5"."""
        for place in range(len(keys) - 2):
            first, last, link = keys[place], keys[place + 2], words[place + 1].text
            if not (
                first.isdecimal()
                and last.isdecimal()
                and 0 < int(last[:9]) - int(first[:9]) < MOST_IN_A_RANGE
            ):
                continue
            kind = list(takewhile(self.has_word, reversed(keys[max(0, place - 3) : place])))[::-1]
            is_plural = bool(kind) and words[place - 1].text != words[place - 1].key
            if link in _RANGE_WORDS or (link == "to" and is_plural):
                while kind and not self._containing((*kind, first)):
                    kind = kind[1:]
                numbers = map(str, range(int(first), int(last) + 1))
                places = [self.waypoints_of(self._containing((*kind, number))) for number in numbers]
                if places[0] and places[-1] and not self._spelt_as([*kind, first, last]):
                    yield Mention(
                        place - len(kind), place + 3, tuple(filter(None, places)), (*kind, first), True
                    )

    def _spelt_as(self, keys: Sequence[str]) -> list[Keys]:
        return self._by_spelling.get(_unspaced(keys), [])

    def _containing(self, keys: Keys) -> list[Keys]:
        """Returns the names that have all these words, or words that begin so: "physio" for physiotherapy."""
        having = sorted((self._with_key.get(key) or self._beginning(key) for key in keys), key=len)
        found = having[0].intersection(*having[1:])
        # "Lift 2" is in "lift 2, floor 1" rather than in "lift 1, floor 2".
        return [name for name in found if f" {' '.join(keys)} " in f" {' '.join(name)} "] or list(found)

    def _beginning(self, key: str) -> set[Keys]:
        if letter := _LETTER_OF.get(key):
            return self._with_key.get(letter, set())
        stem = re.sub(r"(?<=\w{4})(ing|er|e)$", "", key)  # "the charger" for "charging station"
        if key.isdecimal() or len(stem) < 3:
            return set()
        later = (self._spelt[n] for n in range(bisect_left(self._spelt, stem), len(self._spelt)))
        longer = takewhile(lambda spelt: spelt.startswith(stem), later)
        # A short word that is one in its own right, such as "bar", is no short form of "barn".
        may_shorten = len(stem) > 3 or not self._is_word(key) or key in ("lab", "gym", "bed")
        return set().union(*(self._with_key[spelt] for spelt in longer if may_shorten))

    def _respelt(self, word: Word) -> str:
        """Returns the word's key, or that of the one word of a name that it is a slip or an inflection of."""
        key = word.key
        if (
            len(key) < 4
            or key in self._with_key
            or key.isdecimal()
            or self._is_word(word.text)
            or self._is_word(key)
        ):
            return key
        slips = 2 if len(key) > 6 else 1
        near = process.extract(key, self._spelt, scorer=OSA.distance, score_cutoff=slips, limit=2)
        is_clear = len(near) == 1 or (len(near) == 2 and near[0][1] < near[1][1])
        # Other letters at its start make another word, as with "bathroom" and "washroom".
        return (
            near[0][0]
            if is_clear and (near[0][1] == 1 or near[0][0][:2] == key[:2]) and not _is_synonym(key)
            else key
        )

    @cached_property
    def _by_initials(self) -> dict[str, list[Keys]]:
        found = defaultdict(list)
        for name in self.waypoints:
            if len(name) > 1:
                found["".join(key if key.isdecimal() else key[0] for key in name)].append(name)
        return dict(found)


def without_article(keys: Keys) -> Keys:
    is_label = len(keys) > 1 and keys[1].isdecimal()  # "A 12"
    return keys[1:] if len(keys) > 1 and keys[0] in _ARTICLES and not is_label else keys


def _nicknames(name: Keys) -> Iterator[Keys]:
    """Yields the parts that stand for a name wherever they are said: "Anna" of "Anna's desk", and "B2"."""
    if "s" in name[1:-1]:
        owner = name[: name.index("s", 1)]
        if not _GROUPS.intersection(owner):
            yield from (owner, owner[-1:])
    if (
        len(name) > 2
        and name[-1].isdecimal()
        and len(name[-2]) == 1
        and name[-2].isascii()
        and name[-2].isalpha()
    ):
        yield name[-2:]


def _unspaced(keys: Sequence[str]) -> str:
    """Returns a spelling in which "bed room" is "bedroom", and "1 12" is not "11 2"."""
    return "".join(f"<{key}>" if key.isdecimal() else key for key in keys)


def _is_index(key: str) -> bool:
    return key.isdecimal() or len(key) == 1 or key in _LETTER_OF


def is_everyday(keys: Sequence[str]) -> bool:
    """Whether a name, such as "IT", "exit" or "7", is too common a word to be a place wherever it is said."""
    is_sign = len(keys) == 1 and (keys[0].isdecimal() or (len(keys[0]) == 1 and keys[0].isascii()))
    return is_sign or (_SMALL_WORDS.issuperset(keys) and not any(key.isdecimal() for key in keys[1:]))


def _is_a_verb(words: Sequence[Word], first: int, last: int) -> bool:
    """Whether a name such as "returns" or "store" opens a clause as a verb: "return to the dock"."""
    opens = not first or words[first - 1].key in ("", "and", "then", "please")
    return (
        first == last and words[first].text in _VERBS and opens and any(w.key for w in words[last + 1 :][:1])
    )


def _is_synonym(key: str) -> bool:
    return (key,) in _synonyms()


def _with_synonyms(keys: Keys) -> Iterator[Keys]:
    """Yields the phrase with one of its parts replaced by a synonym."""
    for start in range(len(keys)):
        for end in range(start + 1, min(len(keys), start + _LONGEST_SYNONYM) + 1):
            for other in _synonyms().get(keys[start:end], ()):
                yield (*keys[:start], *other, *keys[end:])


@cache
def _synonyms() -> dict[Keys, list[Keys]]:
    found: dict[Keys, list[Keys]] = defaultdict(list)
    for line in files(__package__).joinpath("sentences/places/synonyms.txt").read_text("utf-8").splitlines():
        group = list(map(keys_of, line.split(",")))
        for keys in group:
            found[keys] += [other for other in group if other != keys]
    return dict(found)
