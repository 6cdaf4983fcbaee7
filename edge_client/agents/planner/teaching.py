"""What a site's demonstrations teach at once, before any training: corrections, and new names for places."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import cos
from typing import NamedTuple

from edge_client.agents.planner.reader.features import Quantity
from edge_client.agents.planner.reader.names import Keys, NameFinder, is_everyday, without_article
from edge_client.agents.planner.reader.reading import Place, Reader, Reading
from edge_client.agents.planner.reader.words import keys_of, read_words
from shared.navigation.episode import Episode
from shared.site.model import Site

_SAME_HEADING = 0.5  # as a cosine
_BRIEF_WORDS = 9
_LEAST_WORDS, _BRIEF_SHARE, _NAMED_SHARE = 120, 0.25, 0.5  # of the demonstrations of a site that is directed
_POSSIBLE, _LIKELY = 0.01, 0.2  # probabilities that a word is part of a place
_LAST_TOKENS = 3  # among which a route names its goal
_SAMPLE = 40  # demonstrations, by which the last share is judged


class Stop(NamedTuple):
    waypoint: str | None  # None for wherever the robot started
    action: str  # empty where the demonstration does not say
    past: tuple[str, ...] = ()  # the waypoints to pass on the way there


class Teaching:
    """A site's demonstrations as the base model reads them, so that training moves no name."""

    def __init__(self, site: Site, reader: Reader) -> None:
        self._graph, self._reader = site.graph, reader
        given = [
            (keys_of(name), waypoint) for waypoint, names in enumerate(site.graph.names) for name in names
        ]
        self.names = NameFinder(given, reader.encoder.is_word)
        self._by_wording: dict[Keys, list[Episode]] = defaultdict(list)
        taught = [each.taught for each in site.demonstrations]
        self._wordings = {text: keys_of(text) for text in {episode.instruction for episode in taught}}
        for episode in taught:
            self._by_wording[self._wordings[episode.instruction]].append(episode)
        # People direct the robot here, as in R2R: "wait by the door" ends a route, and names no waypoint.
        self.is_directed = self._are_directions(site.episodes)
        # The demonstrations that can be driven, and that no newer one has corrected.
        self.current = [episode for episode in site.episodes if self._is_current(episode)]
        # Names come first from what is no route, since a route's landmarks are easily taken for its goal.
        learnt: list[tuple[Keys, int]] = []
        left = [] if self.is_directed else taught
        for takes_routes in (False, True):
            readings = [(episode, self.read(episode.instruction)) for episode in left]
            left = [episode for episode, reading in readings if reading.is_route]
            taken = [
                (episode, reading) for episode, reading in readings if takes_routes or not reading.is_route
            ]
            if new := list(self._learnt_names(taken)):
                self.names = NameFinder(given, reader.encoder.is_word, learnt := learnt + new)

    def read(self, instruction: str) -> Reading:
        return self._reader.read(instruction, self.names)

    def correction(self, reading: Reading, start: str, heading: float) -> Episode | None:
        """Returns the newest demonstration of these words. Relative directions hold only from their start."""
        alike = self._by_wording.get(keys_of(reading.text), []) if self._by_wording else []
        if alike and _is_relative(reading):
            alike = [
                each
                for each in alike
                if each.intent != "go"
                or (each.path[0] == start and cos(each.heading - heading) > _SAME_HEADING)
            ]
        return alike[-1] if alike else None

    def stops(self, episode: Episode, reading: Reading) -> list[Stop]:
        """Returns where a demonstration halts.

        Where it lists no stops, a turn back is one only if its words speak of it. Any other was a detour.
        """
        if episode.intent != "go":
            return []
        named = {self._graph.viewpoints[w] for place in reading.places for w in place.waypoints}
        *earlier, goal = episode.stops
        if not earlier:
            is_untold = any(
                not (leg.goal and leg.goal.names) and (leg.returns or leg is not reading.legs[-1])
                for leg in reading.legs
            )
            earlier = [stop for stop in episode.implied_stops[:-1] if stop in named or is_untold]
        waypoints: list[str | None] = [*earlier, goal]
        if earlier and goal == episode.path[0] and not self._ends_at_a_place(reading, goal, len(waypoints)):
            waypoints[-1] = None
        actions = episode.actions if len(episode.actions) == len(waypoints) else [""] * len(waypoints)
        return list(map(Stop, waypoints, actions, episode.past or [()] * len(waypoints)))

    def _ends_at_a_place(self, reading: Reading, goal: str, stops: int) -> bool:
        """Whether a round trip ends where it began only because that is the last place that it names."""
        last = reading.legs[-1].goal if reading.legs else None
        if last and not last.names:
            return len(reading.legs) == stops
        return any(self._graph.index.get(goal) in each.waypoints for each in reading.places)

    def _is_current(self, episode: Episode) -> bool:
        alike = self._by_wording[self._wordings[episode.instruction]]
        if all(each.path[-1] == episode.path[-1] and each.intent == episode.intent for each in alike):
            return True
        newest = self.correction(self.read(episode.instruction), episode.path[0], episode.heading) or episode
        are_round_trips = all(each.path[1:] and each.path[0] == each.path[-1] for each in (episode, newest))
        return newest.intent == episode.intent and (newest.path[-1] == episode.path[-1] or are_round_trips)

    def _are_directions(self, episodes: Sequence[Episode]) -> bool:
        """Whether few are brief, and few have a name of their goal alone."""
        lengths = [len(self._wordings[episode.instruction]) for episode in episodes]
        brief = sum(length <= _BRIEF_WORDS for length in lengths)
        if sum(lengths) < _LEAST_WORDS or brief >= _BRIEF_SHARE * len(lengths):
            return False
        sample = episodes[:: -(-len(episodes) // _SAMPLE)]
        named = sum(
            any(
                self._graph.viewpoints[min(waypoints)] in episode.implied_stops
                for mention in self.names.mentions(read_words(episode.instruction))
                for waypoints in mention.places
                if len(waypoints) == 1
            )
            for episode in sample
        )
        return named < _NAMED_SHARE * len(sample)

    def _learnt_names(self, readings: Iterable[tuple[Episode, Reading]]) -> Iterator[tuple[Keys, int]]:
        """Yields the phrases that stood for a stop and are no names, each with its waypoint.

        A name keeps its first meaning until two wordings give it another, so one correction moves no other.
        """
        wordings: dict[Keys, dict[int, set[Keys]]] = defaultdict(dict)  # by waypoint, the first shown first
        for episode, reading in readings:
            wording = self._wordings[episode.instruction]
            is_newest = self._by_wording[wording][-1].path[-1] == episode.path[-1]
            for name, waypoint in self._uses(episode, reading):
                wordings[name].setdefault(waypoint, set()).update([wording] * is_newest)
        for name, uses in wordings.items():
            most = max(map(len, uses.values()))
            meant = [waypoint for waypoint, said in uses.items() if most > 1 and 2 * len(said) > most]
            yield from ((name, waypoint) for waypoint in meant or list(uses)[:1])

    def _uses(self, episode: Episode, reading: Reading) -> Iterator[tuple[Keys, int]]:
        stops = [stop.waypoint for stop in self.stops(episode, reading) if stop.waypoint]
        goals = [leg.goal for leg in reading.legs]
        if len(goals) != len(stops):
            goals, stops = goals[-1:] or [None], stops[-1:]
        for place, stop in zip(goals, stops, strict=False):
            tokens = _new_phrase(reading, place)
            is_landmark = reading.is_route and tokens and tokens[-1] < len(reading.tokens) - _LAST_TOKENS
            name = _whole_phrase(reading, tokens) if tokens and not is_landmark else ()
            if len("".join(name)) > 1 and stop in self._graph.index:
                yield name, self._graph.index[stop]


def _new_phrase(reading: Reading, goal: Place | None) -> list[int]:
    """Returns the tokens that stand for a stop, unless they are a name already."""
    if goal:
        is_new = (goal.is_partial or not goal.names) and not any(each.names for each in goal.qualifiers)
        return [token for token in goal.tokens if token < goal.tokens[0] + len(goal.words)] * is_new
    # The reader has missed a place that must be there, so the likeliest word will do.
    token, least = int(reading.place_probabilities.argmax()), _LIKELY if reading.is_route else _POSSIBLE
    is_named = any(place.names for place in reading.places)
    return [token] if reading.place_probabilities[token] > least and not is_named else []


def _whole_phrase(reading: Reading, tokens: Sequence[int]) -> Keys:
    """Returns the keys of a phrase, with those words beside it that may well belong to it."""

    def belongs(token: int) -> bool:
        if not 0 <= token < len(reading.tokens) or reading.tokens[token].place:
            return False
        key = reading.words[token][0].key
        is_index = key.isdecimal() or (token > tokens[-1] and len(key) == 1 and key.isascii())
        is_telling = key in ("first", "second", "third") or not is_everyday([key])
        return bool(key) and (
            is_index
            or (is_telling and reading.place_probabilities[token] > (_POSSIBLE if key[1:] else _LIKELY))
        )

    first, last = tokens[0], tokens[-1]
    while belongs(first - 1):
        first -= 1
    while belongs(last + 1):
        last += 1
    return without_article(
        tuple(word.key for words in reading.words[first : last + 1] for word in words if word.key)
    )


def _is_relative(reading: Reading) -> bool:
    """Whether it would end elsewhere from another start."""
    if any(
        leg.quantity is Quantity.nearest and leg.goal and len(leg.goal.waypoints) > 1 for leg in reading.legs
    ):
        return True
    first = reading.legs[0] if reading.legs else None
    is_named = bool(first and first.goal and len(first.goal.waypoints) == 1)
    return not is_named and (reading.is_route or bool(first and first.directions))
