"""Plans one leg of an instruction, from its goal's name, its directions, or both."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from edge_client.agents.planner.grounding import door_of, ground, seen_at, unknown
from edge_client.agents.planner.itinerary import SURE_CONFIDENCE, Itinerary
from edge_client.agents.planner.reader.features import Quantity, Role
from edge_client.agents.planner.reader.names import Waypoints
from edge_client.agents.planner.reader.reading import Leg, Place, Reading
from edge_client.agents.planner.scoring import Choice, RouteScorer, SiteIndex, scorer_words
from shared.navigation.distances import Ways

MOST_STOPS = 32
KEPT = 4  # itineraries: the plan and its alternatives

_LEAST_SHARE = 0.05  # of the best choice's probability, for an alternative
_MOST_EVIDENCE = 12.0  # of a goal's name, in the scorer's log-odds
_NAMESAKES, _DIRECTIONS = (
    "it could mean more than one place",
    "its directions can be read in more than one way",
)


class LegPlanner:
    def __init__(self, index: SiteIndex, scorer: RouteScorer) -> None:
        self._index, self._graph, self._scorer = index, index.graph, scorer

    def plan(self, reading: Reading, leg: Leg, so_far: Itinerary) -> list[Itinerary]:
        """Returns the itineraries that may go on from `so_far`, the best first."""
        if so_far.is_cut_off:
            return [so_far]
        goal, ways, action = leg.goal, so_far.ways(), leg.action.name
        members, doubt = ground(self._index, goal, reading.text, so_far.route[-1]) if goal else ([], "")
        so_far, passes = so_far.doubted(doubt), leg.passes
        if leg.directions or not members:
            if not leg.directions and goal and len(reading.legs) > 1:
                words = ["go", "to", "the", *scorer_words(goal.said, [])]
            else:
                part = (
                    leg.directions if leg.directions and len(reading.legs) > 1 else range(len(reading.text))
                )
                words = self._words(reading, part)
            evidence = dict.fromkeys(frozenset().union(*members), _evidence(goal)) if goal else {}
            so_far, choices = self._score(words, so_far, evidence)
            ways, reason = so_far.ways(), _DIRECTIONS
        elif goal and (goal.is_range or leg.quantity is Quantity.every):
            return [self._visit_all(so_far, members, action, keeps_order=goal.is_range)]
        else:
            choices, reason = self._namesakes(members, ways, leg.quantity is Quantity.nearest), _NAMESAKES
            so_far = so_far.doubted(self._unknown_among(passes))
        return [
            self._drive(so_far, ways, choice.waypoint, action, passes).weighed(*choice[1:], reason)
            for choice in _likely(choices)
        ]

    def plan_route(self, reading: Reading, so_far: Itinerary) -> list[Itinerary]:
        """Returns the itineraries for an instruction that is all one leg. Its goal's name is evidence."""
        leg = reading.legs[-1] if reading.legs else Leg(None, Role.visit)
        evidence: dict[int, float] = {}
        passes: list[Place] = []
        if leg.goal and leg.goal.names:
            grounded = ground(self._index, leg.goal, reading.text, so_far.route[-1])
            evidence = dict.fromkeys(grounded.waypoints, _evidence(leg.goal))
            if len(evidence) == 1 and leg.goal.stop_probability > SURE_CONFIDENCE:
                passes = [place for place in leg.passes if place.is_entered and len(place.waypoints) < 2]
                so_far = so_far.doubted(grounded.doubt or self._unknown_among(passes))
        so_far, choices = self._score(self._words(reading, range(len(reading.text))), so_far, evidence)
        ways = so_far.ways()
        return [
            self._drive(so_far, ways, each.waypoint, leg.action.name, passes).weighed(*each[1:], _DIRECTIONS)
            for each in _likely(choices)
        ]

    def passing(self, so_far: Itinerary, goal: int, action: str, passes: Sequence[Place]) -> Itinerary:
        return so_far if so_far.is_cut_off else self._drive(so_far, so_far.ways(), goal, action, passes)

    def passed_at(self, place: Place) -> set[int]:
        """Returns the waypoints at which a route goes through a place, or past its door."""
        if place.is_entered:
            return set(place.waypoints or seen_at(self._index, place))
        return {door_of(self._graph, waypoint) for waypoint in place.waypoints}

    def _unknown_among(self, places: Sequence[Place]) -> str:
        return next((unknown(each) for each in places if not (each.names or seen_at(self._index, each))), "")

    def _words(self, reading: Reading, part: range) -> list[str]:
        named = [
            (place.words[0].start - part.start, place.words[-1].end - part.start, place.names[0])
            for place in reading.places
            if len(place.names) == 1 and not place.is_partial and place.words[0].start in part
        ]
        return scorer_words(reading.text[part.start : part.stop], named)

    def _score(
        self, words: Sequence[str], so_far: Itinerary, evidence: Mapping[int, float]
    ) -> tuple[Itinerary, list[Choice]]:
        """Returns the itinerary up to the last part of a route that wanders, and that part's choices."""

        # Where it was sent does not depend on which lanes are closed today.
        def score(part: Sequence[str], named: Mapping[int, float]) -> tuple[list[Choice], list[int]]:
            return self._scorer.score(part, self._graph.ways_from(so_far.route[-1]), so_far.heading, named)

        choices, cuts = score(words, evidence)
        for first, end in pairwise([0, *cuts[:MOST_STOPS]]):
            bend = score(words[first:end], {})[0][0]
            onward = so_far.through(bend.waypoint).weighed(*bend[1:], _DIRECTIONS)
            so_far = so_far if onward.is_cut_off else onward
        return so_far, score(words[cuts[:MOST_STOPS][-1] :], evidence)[0] if cuts else choices

    def _namesakes(self, members: Sequence[Waypoints], ways: Ways, wants_the_nearest: bool) -> list[Choice]:
        """Returns the places that a name fits, the nearest first, as equally likely."""
        goals = self._separate(members, ways)[: 1 if wants_the_nearest else None]
        return [Choice(goal, 1 / len(goals), 1 / len(goals)) for goal in goals[:KEPT]]

    def _separate(self, members: Sequence[Waypoints], ways: Ways) -> list[int]:
        """Returns the nearest waypoint of each place. Linked waypoints that share a name are one place."""
        goals = set()
        for waypoints in members:
            left = set(waypoints)
            for nearest in sorted(waypoints, key=lambda each: (ways.metres.item(each), each)):
                frontier = left & {nearest}
                goals |= frontier
                while frontier:
                    left -= frontier
                    frontier = left & {other for each in frontier for other in self._graph.neighbours[each]}
        return sorted(goals, key=lambda each: (ways.metres.item(each), each))

    def _visit_all(
        self, so_far: Itinerary, members: Sequence[Waypoints], action: str, keeps_order: bool
    ) -> Itinerary:
        if keeps_order:
            for waypoints in members:
                first, *others = self._separate([waypoints], so_far.ways())
                so_far = so_far.to(first, action).doubted(_NAMESAKES * bool(others))
            return so_far
        left = self._separate(members, so_far.ways())
        if len(left) > MOST_STOPS:
            return so_far.cut_off(f"it has more than {MOST_STOPS} stops")
        while left and not so_far.is_cut_off:
            ways = so_far.ways()
            left.remove(nearest := min(left, key=ways.metres.item))
            so_far = so_far.to(nearest, action, ways)
        return so_far

    def _drive(
        self, so_far: Itinerary, ways: Ways, goal: int, action: str, passes: Sequence[Place]
    ) -> Itinerary:
        """Goes to the goal by the shortest way, unless that misses a place to go through or past."""
        direct = so_far.to(goal, action, ways)
        ahead = set(direct.route[len(so_far.route) - 1 :])
        told = [targets for targets in map(self.passed_at, passes[:MOST_STOPS]) if targets]
        if all(ahead & targets for targets in told):
            return direct
        for targets in told:
            onward = self._graph.distances_to(goal) + so_far.ways().metres
            so_far = so_far.through(min(targets, key=onward.item))
        return so_far.to(goal, action)


def _evidence(goal: Place) -> float:
    """Returns what a name adds to its waypoints' scores, by how surely the reader takes it for the goal."""
    return min(-2 * math.log(max(1 - goal.stop_probability, 1e-9)), _MOST_EVIDENCE)


def _likely(choices: Sequence[Choice]) -> list[Choice]:
    return [each for each in choices if each.probability >= _LEAST_SHARE * choices[0].probability][:KEPT]
