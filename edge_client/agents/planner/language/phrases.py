"""Finds the phrases of an instruction that may stand for places, and the waypoints that each fits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from edge_client.agents.planner.features import landmark_key
from edge_client.agents.planner.language import english
from edge_client.agents.planner.language.english import CUES, DETERMINERS, FUNCTION_WORDS, GENERIC, MARKS
from edge_client.agents.planner.language.places import Gazetteer, Mention
from edge_client.agents.planner.language.scenery import Scenery

_BEFORE_A_PLACE = DETERMINERS | {"to", "from", "at", "into", "via", "past", "through", "avoid", "visit"}
_LISTING = MARKS | {"and", "or", "then"}
_MOST_MODIFIERS = 3


@dataclass(frozen=True)
class Phrase:
    start: int
    end: int
    words: tuple[str, ...]
    waypoints: frozenset[int] = frozenset()  # none where it is not known here
    is_named: bool = False  # and not only seen
    is_whole: bool = False  # a whole name and no more
    is_exact: bool = True
    unexplained: tuple[str, ...] = ()  # words that do not fit those waypoints: "guest" bedroom, room "14"

    @property
    def text(self) -> str:
        return " ".join(self.words).replace(" s ", "'s ")


class PhraseFinder:
    def __init__(self, words: Sequence[str], gazetteer: Gazetteer, scenery: Scenery) -> None:
        self._words, self._gazetteer, self._scenery = words, gazetteer, scenery
        self._taken: set[int] = set()

    def phrases(self, mentions: Sequence[Mention]) -> list[Phrase]:
        """In order: the names, each with the words that belong to it, and the things between them."""
        meant = [mention for mention in mentions if self._is_meant(mention)]
        heads = [
            mention
            for n, mention in enumerate(meant)
            if not self._qualifies(mention, meant[max(n - 1, 0) : n + 2])
        ]
        self._taken = {n for mention in heads for n in range(mention.start, mention.end)}
        qualifiers = {n for mention in meant for n in range(mention.start, mention.end)} - self._taken
        named: list[Phrase] = []
        for mention in heads:
            named.append(self._around(mention, qualifiers))
            self._taken.update(range(named[-1].start, named[-1].end))
        listed = [phrase for each in named for phrase in self._listed_after(each)]
        return sorted([*named, *listed, *self._unnamed()], key=lambda phrase: phrase.start)

    def _word(self, place: int) -> str:
        return self._words[place] if 0 <= place < len(self._words) else "."

    def _is_free(self, place: int) -> bool:
        """Whether a word could be part of what a place is called, and is in no phrase yet."""
        before, word, after = (self._word(n) for n in (place - 1, place, place + 1))
        if place in self._taken or word not in FUNCTION_WORDS:
            return place not in self._taken
        follows, precedes = before not in FUNCTION_WORDS, after not in FUNCTION_WORDS
        if word in english.MODIFIERS and precedes:
            return before in DETERMINERS or (after.isdigit() and before in CUES)
        if word == "a" or word in english.HEADS:  # "bay A1", "ward A"
            return after.isdigit() or (follows and after in _LISTING | {"to", "please"})
        return word == "s" and follows and precedes  # "the manager's desk"

    def _is_meant(self, mention: Mention) -> bool:
        """A place may be called "IT", or go by its number, but "take it" and "2 boxes" are no places."""
        words, before = self._words[mention.start : mention.end], self._word(mention.start - 1)
        is_alone = before in MARKS and self._word(mention.end) in MARKS | {"please"}
        if all(word in FUNCTION_WORDS for word in words):
            return is_alone or before in _BEFORE_A_PLACE
        if len(words) == 1 and words[0].isdigit():
            is_placed = before in english.DESTINATIONS | _BEFORE_A_PLACE | {"number"}
            is_amount = (
                self._word(mention.end) not in FUNCTION_WORDS or self._word(mention.end) in english.TIMES
            )
            return is_alone or (is_placed and not is_amount and before not in DETERMINERS)
        return True

    def _qualifies(self, mention: Mention, around: Sequence[Mention]) -> bool:
        """Of two that touch, one says more about the other: "the bedroom door", "the library printer"."""
        if any(other.start == mention.end and (other.is_whole or not mention.is_whole) for other in around):
            return not mention.is_whole or self._word(mention.start - 1) in DETERMINERS
        return not mention.is_whole and any(other.end == mention.start and other.is_whole for other in around)

    def _around(self, mention: Mention, qualifiers: set[int]) -> Phrase:
        start, end = self._start_of(mention, qualifiers), self._end_of(mention, qualifiers)
        words = tuple(self._words[start:end])
        beside = [*self._words[start : mention.start], *self._words[mention.end : end]]
        beside = [word for word in beside if word not in GENERIC and word not in ("s", "main")]
        if beside or not mention.is_whole:
            seen = frozenset(self._scenery.where(words))
            if seen and seen.isdisjoint(mention.waypoints):  # "the kitchen doorway" is not the kitchen
                return Phrase(
                    start, end, words, seen if beside or not mention.is_exact else seen | mention.waypoints
                )
        waypoints, unexplained = mention.waypoints, []
        for word in beside:
            fitting = waypoints & (self._gazetteer.called([word]) | self._scenery.showing(word))
            if fitting and not _is_label(word):
                waypoints = fitting
            else:
                unexplained.append(word)
        is_whole = mention.is_whole and not beside
        return Phrase(start, end, words, waypoints, True, is_whole, mention.is_exact, tuple(unexplained))

    def _start_of(self, mention: Mention, qualifiers: set[int]) -> int:
        """Words before a name belong to it if English grammar shows where they begin."""
        start = mention.start
        while start - 1 in qualifiers:
            start -= 1
        first = start
        while start - first < _MOST_MODIFIERS and self._is_free(first - 1):
            first -= 1
        is_verb = self._word(first - 1) == "to" and self._word(first - 2) in ("you", "need", "want", "like")
        return first if self._word(first - 1) in _BEFORE_A_PLACE and not is_verb else start

    def _end_of(self, mention: Mention, qualifiers: set[int]) -> int:
        end = mention.end
        is_in_english = self._word(mention.start - 1) in DETERMINERS | CUES
        while end - mention.end < _MOST_MODIFIERS and (self._is_free(end) or end in qualifiers):
            word = self._word(end)
            is_thing = word in self._scenery or word in GENERIC or landmark_key(word).startswith("#")
            if not (
                is_thing or end in qualifiers or _is_label(word) or (is_in_english and not mention.is_whole)
            ):
                break
            end += 1
        return end

    def _listed_after(self, phrase: Phrase) -> Iterator[Phrase]:
        """ "Rooms 101, 103 and 105"."""
        *kind, label = phrase.words
        end = phrase.end
        while kind and _is_label(label) and self._word(end) in _LISTING:
            start = end + 1 + (self._word(end + 1) in _LISTING)
            label, end = self._word(start), start + 1
            if not _is_label(label) or start in self._taken or self._word(end) not in FUNCTION_WORDS:
                return
            self._taken.add(start)
            yield Phrase(start, end, (*kind, label), self._gazetteer.called([*kind, label]), True, True)

    def _unnamed(self) -> Iterator[Phrase]:
        """Runs of other words that are seen here, or that the word before shows to be a thing."""
        for is_free, group in groupby(range(len(self._words)), self._is_free):
            if not is_free:
                continue
            places = list(group)
            start, end = places[0], places[-1] + 1
            if self._word(start - 1) in english.ORDINALS and start - 1 not in self._taken:
                start -= self._word(start) == "floor" or bool(
                    self._scenery.where(self._words[start - 1 : end])
                )
            phrase, before = self._seen(start, end), self._word(start - 1)
            is_verb = before == "to" and self._word(end) in DETERMINERS  # "to water the plants"
            is_governed = (
                before in DETERMINERS | CUES or before in english.ORDINALS or before in ("s", "of", "me")
            )
            if not is_verb and (is_governed or (phrase.waypoints and not phrase.unexplained)):
                yield phrase

    def _seen(self, start: int, end: int) -> Phrase:
        words = tuple(self._words[start:end])
        if len(words) > 2 * _MOST_MODIFIERS:
            return Phrase(start, end, words)
        telling = [word for word in words if word not in GENERIC and word not in english.MODIFIERS]
        waypoints = self._scenery.where(words) or self._scenery.where(telling)
        if waypoints or words[-1] in GENERIC or words[-1] not in self._scenery:
            return Phrase(
                start, end, words, frozenset(waypoints), is_exact=all(w in self._scenery for w in words)
            )
        return Phrase(start, end, words, frozenset(self._scenery.where(words[-1:])), unexplained=words[:-1])


def _is_label(word: str) -> bool:
    return word.isdigit() or (len(word) == 1 and word.isascii() and word.isalpha())
