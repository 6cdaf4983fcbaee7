"""Makes a plan from an instruction.

An instruction that was demonstrated gets its demonstration. Any other is read as an errand and planned leg by
leg, or is left to the network where no place has a name.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from edge_client.agents.interface import Lane
from edge_client.agents.planner.language import doubts, namesakes
from edge_client.agents.planner.language.clauses import gives_directions
from edge_client.agents.planner.language.errands import Errand, Leg
from edge_client.agents.planner.language.following import door_of, follow
from edge_client.agents.planner.language.namesakes import means_the_nearest
from edge_client.agents.planner.language.roles import Role
from edge_client.agents.planner.memory import halts_of, is_round_trip
from edge_client.agents.planner.scoring import Choice, Model, RouteScorer, SiteIndex
from edge_client.runtime.answers import Alternative, Plan
from shared.navigation.distances import Ways
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words

SURE_CONFIDENCE, SURE_PROBABILITY = 0.9, 0.8


def open_lanes(
    lanes: sparse.csr_array, waypoints: Collection[int], closed: Iterable[Lane]
) -> sparse.csr_array:
    """Returns the lanes without the `closed` ones, and without those into these waypoints."""
    closed = list(closed)
    if not waypoints and not closed:
        return lanes
    size = lanes.shape[0]
    sources = np.repeat(np.arange(size), np.diff(lanes.indptr))
    shut = np.isin(lanes.indices, list(waypoints))
    shut |= np.isin(sources * size + lanes.indices, [a * size + b for a, b in closed])
    starts = np.searchsorted(sources[~shut], np.arange(size + 1)).astype(np.int32)
    return sparse.csr_array((lanes.data[~shut], lanes.indices[~shut], starts), lanes.shape)


@dataclass(frozen=True)
class Itinerary:
    """A route under construction, leg by leg, on the lanes that are open."""

    graph: Graph
    lanes: sparse.csr_array
    route: tuple[int, ...]
    first_heading: float
    stops: tuple[int, ...] = ()
    confidence: float = 1.0
    probability: float = 1.0  # that each stop is the very waypoint that was meant
    reason: str = ""  # why it is unsure
    is_cut_off: bool = False  # no way leads on

    @property
    def heading(self) -> float:
        return self._headings()[-1]

    def ways(self) -> Ways:
        here, are_all_open = self.route[-1], self.lanes is self.graph.lengths
        return self.graph.ways_from(here) if are_all_open else Ways.from_start(self.lanes, here)

    def to(self, goal: int, ways: Ways | None = None, *, halts: bool = True) -> "Itinerary":
        if self.is_cut_off:
            return self
        if not (path := (ways or self.ways()).path_to(goal)):
            ends = (self.graph.viewpoints[each] for each in (goal, self.route[-1]))
            return replace(self, reason="{!r} cannot be reached from {!r}".format(*ends), is_cut_off=True)
        return replace(self, route=(*self.route, *path[1:]), stops=self.stops + (goal,) * halts)

    def weighed(self, probability: float, confidence: float, reason: str = "") -> "Itinerary":
        probability, confidence = self.probability * probability, self.confidence * confidence
        return replace(self, probability=probability, confidence=confidence, reason=self.reason or reason)

    def as_plan(self, others: Sequence["Itinerary"] = (), avoid: Iterable[int] = ()) -> Plan:
        shown = replace(self, route=self.route[:1], stops=(), confidence=0.0) if self.is_cut_off else self
        is_clear = shown.confidence >= SURE_CONFIDENCE and self.probability >= SURE_PROBABILITY
        reason = self.reason or ("" if is_clear else "it could mean more than one place")
        yaws = (math.remainder(math.pi / 2 - heading, math.tau) for heading in shown._headings())
        places = self.graph.positions[list(shown.route)].tolist()
        return Plan(
            route=self._ids(shown.route),
            stops=self._ids(shown.stops),
            poses=[(x, y, z, yaw) for (x, y, z), yaw in zip(places, yaws, strict=True)],
            confidence=shown.confidence,
            sure=not reason,
            alternatives=[Alternative(self._ids(o.route), self._ids(o.stops), o.confidence) for o in others],
            reason=reason,
            avoid=tuple(self._ids(sorted(avoid))),
        )

    def _headings(self) -> list[float]:
        """Returns the heading on arrival at each waypoint. A lift does not turn the robot."""
        headings = [self.first_heading]
        for (x, y), (next_x, next_y) in pairwise(self.graph.positions[list(self.route), :2].tolist()):
            is_level = math.hypot(next_x - x, next_y - y) > 0.01
            headings.append(math.atan2(next_x - x, next_y - y) if is_level else headings[-1])
        return headings

    def _ids(self, waypoints: Iterable[int]) -> list[str]:
        return [self.graph.viewpoints[waypoint] for waypoint in waypoints]


MOST_LEGS = 32
KEPT = 4  # itineraries: the plan and its alternatives
_LEAST_SHARE = 0.05  # of the best choice's probability, for an alternative
_NEAR_METRES = 12.0  # "the printer in the library"
_AGREEING = 0.3  # the network's probability for where the rules lead
_UNCONFIRMED = 0.7  # the confidence in one of the two alone


class LegPlanner:
    """Plans one leg of an errand.

    A name that fits one waypoint decides. Directions are followed by rule, and are sure if the network
    agrees. The network decides the rest, and all of an instruction where no place has a name.
    """

    def __init__(self, graph: Graph, scorer: RouteScorer) -> None:
        self._graph, self._scorer = graph, scorer

    def by_network(self, words: Sequence[str], so_far: Itinerary) -> list[Itinerary]:
        """Returns the itineraries that may go on from `so_far`, the best first."""
        so_far, choices = self._ask_network(words, so_far, [])
        ways = so_far.ways()
        return [so_far.to(choice.waypoint, ways).weighed(*choice[1:]) for choice in _likely(choices)]

    def by_reading(self, leg: Leg, so_far: Itinerary) -> list[Itinerary]:
        if leg.returns or so_far.is_cut_off:
            return [so_far.to(so_far.route[0])]
        ways = so_far.ways()
        goals = namesakes.meant(self._graph, leg, ways)
        so_far = so_far.weighed(1, *self._doubt(leg, goals))
        is_plain = not leg.directs and not leg.having(Role.LANDMARK, Role.THROUGH)
        if len(goals) == 1 or (goals and is_plain):
            choices = [Choice(goal, 1 / len(goals), 1 / len(goals)) for goal in goals[:KEPT]]
        elif is_plain:
            return self.by_network(("go", "to", "the", *leg.goal.words) if leg.goal else leg.words, so_far)
        else:
            choices = self._by_directions(leg, so_far, goals)
            if choices[0].confidence <= _UNCONFIRMED:
                so_far = so_far.weighed(1, 1, "its directions can be read in more than one way")
        return [self._drive(leg, so_far, ways, each.waypoint).weighed(*each[1:]) for each in _likely(choices)]

    def _doubt(self, leg: Leg, goals: Sequence[int]) -> doubts.Doubt:
        for waypoints in [each.waypoints for each in leg.near if each.is_whole and each.waypoints][:KEPT]:
            if goals and namesakes.metres_from(self._graph, waypoints)[goals].min() > _NEAR_METRES:
                return doubts.partly("its goal is not where it is said to be")
        return doubts.about_leg(leg)

    def _by_directions(self, leg: Leg, so_far: Itinerary, goals: Sequence[int]) -> list[Choice]:
        _, choices = self._ask_network(leg.words, so_far, goals)
        end = follow(self._graph, leg, so_far.route[-1], so_far.heading)
        if end is not None and goals:
            end = min(goals, key=self._graph.distances_around(end).item)
        is_agreed = any(choice.waypoint == end and choice.probability >= _AGREEING for choice in choices)
        if end is None:
            return [Choice(w, _UNCONFIRMED * own, _UNCONFIRMED * near) for w, own, near in choices]
        trust = 1.0 if is_agreed else _UNCONFIRMED
        others = [Choice(w, (1 - trust) * own, (1 - trust) * near) for w, own, near in choices if w != end]
        return [Choice(end, trust, trust), *others]

    def _ask_network(
        self, words: Sequence[str], so_far: Itinerary, goals: Sequence[int]
    ) -> tuple[Itinerary, list[Choice]]:
        """Returns the itinerary up to the last part of a route that wanders, and that part's choices."""

        # Where it was sent does not depend on which lanes are closed today.
        def score(part: Sequence[str], named: Sequence[int]) -> tuple[list[Choice], list[int]]:
            ways = self._graph.ways_from(so_far.route[-1])
            return self._scorer.score(part, ways, so_far.heading, dict.fromkeys(named, 1.0))

        choices, cuts = score(words, goals)
        for first, end in pairwise([0, *cuts[:MOST_LEGS]]):
            bend = score(words[first:end], ())[0][0]
            onward = so_far.to(bend.waypoint, halts=False).weighed(*bend[1:])
            so_far = so_far if onward.is_cut_off else onward
        return so_far, score(words[cuts[:MOST_LEGS][-1] :], goals)[0] if cuts else choices

    def _drive(self, leg: Leg, so_far: Itinerary, ways: Ways, goal: int) -> Itinerary:
        """Goes to the goal by the shortest way, unless that misses a place to go through or past."""
        if so_far.stops[-1:] == (goal,):
            return so_far
        direct = so_far.to(goal, ways)
        ahead = direct.route[len(so_far.route) - 1 :]
        missed = []
        for part in leg.having(Role.LANDMARK, Role.THROUGH)[:MOST_LEGS]:
            if len(part.phrase.waypoints) == 1 and not part.cue.startswith("toward"):
                (waypoint,) = part.phrase.waypoints
                is_entered = part.role is Role.THROUGH and part.phrase.is_named
                target = waypoint if is_entered else door_of(self._graph, waypoint)
                beside = () if is_entered or not part.phrase.is_named else self._graph.neighbours[waypoint]
                missed.append((target, {waypoint, target, *beside}.isdisjoint(ahead)))
        if not any(is_missed for _, is_missed in missed):
            return direct
        for target, _ in missed:
            so_far = so_far.to(target, halts=False)
        return direct if so_far.is_cut_off else so_far.to(goal)


def _likely(choices: Sequence[Choice]) -> list[Choice]:
    return [each for each in choices if each.probability >= _LEAST_SHARE * choices[0].probability][:KEPT]


class Planner:
    """Plans in one site. Threads may share one."""

    def __init__(self, index: SiteIndex, model: Model) -> None:
        self.graph, self._index, self._legs = (
            index.graph,
            index,
            LegPlanner(index.graph, RouteScorer(index, model)),
        )

    def plan(
        self,
        instruction: str,
        start: int,
        heading: float,
        avoid: Collection[int] = (),
        closed: Collection[Lane] = (),
    ) -> Plan:
        reader, ruled_out = self._index.reader, set[int]()
        if reader:
            errand = reader.read(instruction)
            ruled_out = {waypoint for phrase in errand.avoid for waypoint in phrase.waypoints} - {start}
            begun = self._begin(start, heading, {*avoid, *ruled_out}, closed)
            found, is_relative = self._plan_errand(errand, begun), any(map(_is_relative, errand.legs))
        else:
            words, begun = split_words(instruction), self._begin(start, heading, avoid, closed)
            seen = self._index.site_views if self._index.settings.features.kind != "image" else None
            found = self._legs.by_network(words, begun.weighed(1, *doubts.about_words(words, seen)))
            found[1:] = sorted(found[1:], key=lambda each: -each.probability)
            is_relative = gives_directions(words)
        if shown := self._index.memory.recall(
            instruction, self.graph.viewpoints[start], heading, is_relative
        ):
            found = [self._repeat(shown, begun, found[0].stops[:-1])]
        others = [each for each in found[1:] if not each.is_cut_off and each.stops != found[0].stops]
        return found[0].as_plan(others, ruled_out)

    def reroute(
        self,
        stops: Sequence[int],
        start: int,
        heading: float,
        avoid: Collection[int],
        closed: Collection[Lane],
    ) -> Plan:
        itinerary = self._begin(start, heading, avoid, closed)
        for stop in stops:
            itinerary = itinerary.to(stop)
        return itinerary.as_plan()

    def _begin(
        self, start: int, heading: float, avoid: Collection[int], closed: Collection[Lane]
    ) -> Itinerary:
        return Itinerary(self.graph, open_lanes(self.graph.lengths, avoid, closed), (start,), heading)

    def _plan_errand(self, errand: Errand, begun: Itinerary) -> list[Itinerary]:
        """Returns the itineraries for an errand, the best first."""
        if len(errand.legs) > MOST_LEGS:
            return [begun.weighed(0, 0, f"it has more than {MOST_LEGS} stops")]
        for phrase in errand.avoid:
            if not phrase.waypoints or phrase.unexplained:
                begun = begun.weighed(
                    1, *doubts.partly(f"it cannot tell where {phrase.text!r} is, to avoid it")
                )
        found = [begun]
        for leg in errand.legs:
            if leg.goal and not leg.goal.waypoints and not leg.directs and leg is not errand.legs[-1]:
                found = [
                    each.weighed(1, *doubts.about_leg(leg)) for each in found
                ]  # a guess would be a detour
                continue
            # The best way so far goes on as its leg prefers, whatever the alternatives add up to.
            best, *others = [each for so_far in found for each in self._legs.by_reading(leg, so_far)]
            found = [best, *sorted(others, key=lambda each: -each.probability)[: KEPT - 1]]
        return found

    def _repeat(self, shown: Episode, begun: Itinerary, read: Sequence[int]) -> Itinerary:
        """Repeats a demonstration.

        One that lists no stops halts at those `read` in its words, if it passes them.
        """
        path, start = [self.graph.index[viewpoint] for viewpoint in shown.path], begun.route[0]
        halts = [self.graph.index[halt] for halt in halts_of(shown)]
        if len(shown.stops) == 1 and len(read) > len(halts) and set(read) <= set(path[:-1]):
            halts = list(read)
        stops = (*halts, start if is_round_trip(shown) else path[-1])
        lanes = begun.lanes
        is_open = all(b in lanes.indices[lanes.indptr[a] : lanes.indptr[a + 1]] for a, b in pairwise(path))
        if start == path[0] and is_open:
            return replace(begun, route=tuple(path), stops=stops)
        for stop in stops:
            begun = begun.to(stop)
        return begun


def _is_relative(leg: Leg) -> bool:
    """Whether it would end elsewhere from another start."""
    is_named = leg.goal is not None and len(leg.goal.waypoints) == 1
    return not is_named and (leg.directs or means_the_nearest(leg))
