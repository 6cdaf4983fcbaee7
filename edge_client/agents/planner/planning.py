"""From an instruction to a plan.

An instruction that was demonstrated gets its demonstration. Any other is read as an errand and planned leg by
leg, or is left to the network where no place has a name.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from edge_client.agents.interface import Lane
from edge_client.agents.planner.itinerary import Itinerary, open_lanes
from edge_client.agents.planner.language import doubts
from edge_client.agents.planner.language.clauses import gives_directions
from edge_client.agents.planner.language.errands import Errand, Leg
from edge_client.agents.planner.language.namesakes import means_the_nearest
from edge_client.agents.planner.legs import KEPT, MOST_LEGS, LegPlanner
from edge_client.agents.planner.memory import halts_of, is_round_trip
from edge_client.agents.planner.scoring import RouteScorer
from edge_client.agents.planner.site_index import SiteIndex
from edge_client.runtime.answers import Plan
from shared.navigation.episode import Episode
from shared.navigation.words import split_words


class Planner:
    """Plans in one site. Threads may share one."""

    def __init__(self, index: SiteIndex, scorer: RouteScorer) -> None:
        self.graph, self._index, self._legs = index.graph, index, LegPlanner(index.graph, scorer)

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
            found, is_relative = self._run(errand, begun), any(map(_is_relative, errand.legs))
        else:
            words, begun = split_words(instruction), self._begin(start, heading, avoid, closed)
            seen = self._index.sights if self._index.site.features is None else None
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

    def _run(self, errand: Errand, begun: Itinerary) -> list[Itinerary]:
        """The best first."""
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
        """One that gives no stops halts at those that were `read` in its words, if it passes them."""
        path, start = [self.graph.index[viewpoint] for viewpoint in shown.path], begun.route[0]
        halts = [self.graph.index[halt] for halt in halts_of(shown)]
        if not shown.stops and len(read) > len(halts) and set(read) <= set(path[:-1]):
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
