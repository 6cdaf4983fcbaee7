"""Makes a plan from an instruction.

The reader gives its intent and its legs, and each leg is planned from its name and its directions. An
instruction that was demonstrated gets the stops of its demonstration.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from edge_client.agents.interface import Lane
from edge_client.agents.planner.grounding import Grounded, ground, seen_at, unknown
from edge_client.agents.planner.itinerary import SURE_CONFIDENCE, Itinerary, open_lanes
from edge_client.agents.planner.legs import KEPT, MOST_STOPS, LegPlanner
from edge_client.agents.planner.reader.features import MOST_TOKENS, Caveat, Intent, Role
from edge_client.agents.planner.reader.reading import Leg, Place, Reader, Reading
from edge_client.agents.planner.scoring import Model, RouteScorer, SiteIndex
from edge_client.runtime.answers import Plan
from shared.navigation.episode import Episode

_NO_PLACE = 0.1  # the confidence where nothing that is said means a place
_FEW = 2  # waypoints that may show a thing, for it to be avoided
_CAVEATS = {
    Caveat.none: "",
    Caveat.condition: "it has a condition or a choice that the robot cannot settle",
    Caveat.time: "it gives a time, and the robot would leave at once",
    Caveat.language: "it is in a language that the planner has not learnt",
}


class Planner:
    """Plans in one site. Threads may share one."""

    def __init__(self, index: SiteIndex, model: Model) -> None:
        self.graph, self._index = index.graph, index
        self._reader = Reader(index.encoder, model.read)
        self._legs = LegPlanner(index, RouteScorer(index, model))

    def plan(
        self,
        instruction: str,
        start: int,
        heading: float,
        avoid: Collection[int] = (),
        closed: Collection[Lane] = (),
    ) -> Plan:
        teaching = self._index.teaching
        reading = self._reader.read(instruction, teaching.names)
        avoided = [self._to_avoid(place, reading, start) for place in reading.avoided]
        ruled_out = {waypoint for each in avoided for waypoint in each.waypoints} - {start}
        if shown := teaching.correction(reading, self.graph.viewpoints[start], heading):
            ruled_out = (ruled_out - self._numbers(shown.path)) | (self._numbers(shown.avoid) - {start})
        begun = self._begin(start, heading, {*avoid, *ruled_out}, closed)
        if shown:
            plan = self._repeat(shown, reading, begun).as_plan((), ruled_out)
            return replace(plan, intent=shown.intent, from_correction=True, demonstration=shown.instr_id)
        if reading.is_cut_short:
            begun = begun.doubted(f"only its first {MOST_TOKENS} words were read for stops and prohibitions")
        if intent := _standstill(reading):
            return replace(self._stay(reading, begun).as_plan((), ruled_out), intent=intent)
        begun = begun.doubted(_CAVEATS[reading.caveat])
        for place, each in zip(reading.avoided, avoided, strict=True):
            if each.doubt or not each.members:
                begun = begun.doubted(f"it cannot tell where {place.said!r} is, to avoid it")
        go_on = self._plan_route if self._is_one_route(reading) else self._plan_legs
        best, *others = go_on(reading, begun)
        others = [each for each in others if not each.is_cut_off and each.stops != best.stops]
        return best.as_plan(sorted(others, key=lambda each: -each.probability), ruled_out)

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

    def _numbers(self, waypoints: Iterable[str]) -> set[int]:
        return {self.graph.index[each] for each in waypoints if each in self.graph.index}

    def _to_avoid(self, place: Place, reading: Reading, start: int) -> Grounded:
        grounded, seen = ground(self._index, place, reading.text, start), seen_at(self._index, place)
        return Grounded([frozenset(seen)]) if not grounded.members and 0 < len(seen) <= _FEW else grounded

    def _stay(self, reading: Reading, begun: Itinerary) -> Itinerary:
        if reading.intent is Intent.none and not reading.places:
            return begun.weighed(1, _NO_PLACE, "it names no place that is known here")
        confidence = reading.intent_confidence * (reading.intent is not Intent.go)
        return begun.weighed(1, confidence or _NO_PLACE, "it may be a request to go somewhere")

    def _is_one_route(self, reading: Reading) -> bool:
        """Whether the route scorer should hear all of it.

        Where no stop has a name, only a plain errand has legs.
        """
        legs = reading.legs
        if reading.is_route or not legs:
            return True
        if any(each.names for leg in legs if leg.goal for each in (leg.goal, *leg.goal.qualifiers)):
            return False
        is_errand = self._index.teaching.names.waypoints or any(leg.action is Role.drop for leg in legs[1:])
        is_plain = reading.confidence > SURE_CONFIDENCE and not any(map(self._is_lost, legs))
        return not (is_errand and is_plain)

    def _plan_route(self, reading: Reading, begun: Itinerary) -> list[Itinerary]:
        begun = begun.weighed(1, reading.intent_confidence, "it may be no request to go anywhere")
        has_directions = reading.is_route or any(leg.directions for leg in reading.legs)
        goals = [leg.goal for leg in reading.legs if leg.goal]
        lost = [goal for goal in goals if goal.is_partial or not (goal.names or seen_at(self._index, goal))]
        if self._index.settings.features.kind == "image" and not self._index.teaching.names.waypoints:
            lost = []  # The pictures may show it.
        if not has_directions and not goals:
            begun = begun.weighed(1, _NO_PLACE, "it names no place that is known here")
        elif lost:
            begun = begun.weighed(1, 0.5 if has_directions else _NO_PLACE, unknown(lost[0]))
        elif _has_several_stops(reading):
            begun = begun.doubted("it may have more than one stop")
        return self._legs.plan_route(reading, begun)

    def _plan_legs(self, reading: Reading, begun: Itinerary) -> list[Itinerary]:
        """Returns the itineraries, the best first."""
        if len(reading.legs) > MOST_STOPS:
            return [begun.cut_off(f"it has more than {MOST_STOPS} stops")]
        found = [begun]
        for leg in reading.legs:
            if leg.goal and self._is_lost(leg):  # A guess would be a detour.
                found = [each.doubted(unknown(leg.goal)) for each in found]
                continue
            # The best way so far goes on as its leg prefers, whatever the alternatives add up to.
            best, *others = [each for so_far in found for each in self._legs.plan(reading, leg, so_far)]
            found = [best, *sorted(others, key=lambda each: -each.probability)[: KEPT - 1]]
            if leg.returns:
                found = [
                    each.to(begun.route[0], "drop" if "pick" in each.actions[-1:] else "visit")
                    for each in found
                ]
        return [each.weighed(1, reading.confidence) for each in found]

    def _is_lost(self, leg: Leg) -> bool:
        """Whether nothing tells where its goal is."""
        if leg.goal is None:
            return False
        is_named = any(each.names for each in (leg.goal, *leg.goal.qualifiers))
        return not (is_named or leg.directions or seen_at(self._index, leg.goal))

    def _repeat(self, shown: Episode, reading: Reading, itinerary: Itinerary) -> Itinerary:
        """Goes to a demonstration's stops by today's shortest ways, past the places that it asks to pass."""
        start, index = itinerary.route[0], self.graph.index
        for waypoint, action, past in self._index.teaching.stops(shown, reading):
            if waypoint is not None and waypoint not in index:
                return itinerary.cut_off(f"{waypoint!r} is no longer on the map")
            goal = start if waypoint is None else index[waypoint]
            leg = next((leg for leg in reading.legs if leg.goal and goal in leg.goal.waypoints), None)
            read = leg.action.name if leg else "drop" if "pick" in itinerary.actions[-1:] else "visit"
            on_the_way = self._numbers(shown.path) - self._numbers(shown.stops)
            told = leg.passes if leg else ()
            passes = [place for place in told if on_the_way & (place.waypoints | self._legs.passed_at(place))]
            if past:
                itinerary, passes = self._pass(itinerary, _still_ahead(shown, past, itinerary), goal), []
            itinerary = self._legs.passing(itinerary, goal, action or read, passes)
        return itinerary

    def _pass(self, itinerary: Itinerary, waypoints: Iterable[str], goal: int) -> Itinerary:
        """Goes past each of the waypoints that is still on the map, and on some open way to the goal."""
        for waypoint in filter(self.graph.index.__contains__, waypoints):
            onward = itinerary.through(self.graph.index[waypoint])
            itinerary = itinerary if onward.through(goal).is_cut_off else onward
        return itinerary


def _still_ahead(shown: Episode, past: Sequence[str], itinerary: Itinerary) -> Sequence[str]:
    """Returns the waypoints to pass, less those behind a robot that starts on the first leg's taught path."""
    start, path = itinerary.graph.viewpoints[itinerary.route[0]], shown.path
    if itinerary.stops or start not in path[: path.index(shown.stops[0]) + 1]:
        return past
    return [waypoint for waypoint in past if waypoint in path[path.index(start) :]]


def _has_several_stops(reading: Reading) -> bool:
    """Whether planning it as one route would leave out a stop that the reader has found."""
    if not reading.is_route:
        return len(reading.legs) > 1 or any(leg.returns for leg in reading.legs)
    named = [leg.goal for leg in reading.legs if leg.goal and leg.goal.names]
    return sum(goal.stop_probability > SURE_CONFIDENCE for goal in named) > 1


def _standstill(reading: Reading) -> str:
    """Returns the intent of an instruction that gives no route, or else nothing."""
    if reading.intent is not Intent.go:
        return reading.intent.name
    is_prohibition = bool(reading.avoided) and not reading.legs and not reading.is_route
    return "none" * is_prohibition
