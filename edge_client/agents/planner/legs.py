"""Plans one leg of an errand.

A name that fits one waypoint decides. Directions are followed by rule, and are sure if the network agrees.
The network decides the rest, and all of an instruction where no place has a name.
"""

from collections.abc import Sequence
from itertools import pairwise

from edge_client.agents.planner.itinerary import Itinerary
from edge_client.agents.planner.language import doubts, namesakes
from edge_client.agents.planner.language.errands import Leg
from edge_client.agents.planner.language.following import door_of, follow
from edge_client.agents.planner.language.roles import Role
from edge_client.agents.planner.scoring import Choice, RouteScorer
from shared.navigation.distances import Ways
from shared.navigation.graph import Graph

MOST_LEGS = 32
KEPT = 4  # itineraries: the plan and its alternatives
_LEAST_SHARE = 0.05  # of the best choice's probability, for an alternative
_NEAR_METRES = 12.0  # "the printer in the library"
_AGREEING = 0.3  # the network's probability for where the rules lead
_UNCONFIRMED = 0.7  # the confidence in one of the two alone


class LegPlanner:
    def __init__(self, graph: Graph, scorer: RouteScorer) -> None:
        self._graph, self._scorer = graph, scorer

    def by_network(self, words: Sequence[str], so_far: Itinerary) -> list[Itinerary]:
        """The itineraries that may go on from `so_far`, the best first."""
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
        """A route that wanders is planned in parts. The choices are those for the last."""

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
        """The shortest way, unless it misses a place that it was told to go through or past."""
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
