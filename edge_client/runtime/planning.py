"""Plans by waypoints' ids on a site that may change, and follows a plan a step at a time."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from edge_client.agents.interface import SitePlanner
from edge_client.runtime.answers import Decision, Plan, Status
from edge_client.runtime.sites import CurrentSite
from shared.errors import InputError, did_you_mean
from shared.navigation.graph import Graph, walk_faults
from shared.navigation.observation import Candidate
from shared.site.model import Lane
from shared.weights import Floats

Blocked = Iterable[str | Sequence[str]]  # waypoints, and lanes as (from, to)


class Planning:
    """A planner's side of a `Policy`. Each call takes the site as it is at that moment."""

    def __init__(self, current_site: CurrentSite) -> None:
        self.current_site = current_site

    def current(self) -> SitePlanner:
        return self.current_site().planner

    def plan(self, instruction: str, start: str, heading: float, blocked: Blocked = ()) -> Plan:
        planner = self.current()
        return planner.plan(
            instruction, _number(planner.graph, start), heading, *_numbers(planner.graph, blocked)
        )

    def reroute(self, stops: Sequence[str], start: str, heading: float, blocked: Blocked = ()) -> Plan:
        return _reroute(self.current(), stops, start, heading, blocked)

    def start(self, instruction: str, heading: float, drive_unsure: bool = False) -> "PlanFollower":
        return PlanFollower(self, instruction, heading, drive_unsure)


class PlanFollower:
    """Follows a plan, and plans again when the robot is moved, a way is blocked or the map changes.

    The instruction is read once, where it was given. Only the way to its stops changes after that.
    An unsure plan is not driven, unless the caller has asked for that.
    """

    def __init__(self, planning: Planning, instruction: str, heading: float, drive_unsure: bool) -> None:
        self._planning, self._instruction, self._heading = planning, instruction, heading
        self._drive_unsure = drive_unsure
        self._planner = planning.current()
        self.plan: Plan | None = None
        self._first: Plan | None = None  # as the instruction was read
        self._blocked: set[Lane] = set()
        self._route: list[str] = []  # from where the robot stands
        self._stops: list[str] = []  # that remain; the goal always does

    def step(self, viewpoint: str, candidates: Sequence[Candidate], views: Callable[[], Floats]) -> Decision:
        offered = [each.viewpoint for each in candidates]
        earlier, self._planner = self._planner, self._planning.current()
        first, has_new_map = self._first, self._planner is not earlier
        if first is None or (has_new_map and _is_cut_off(first)):
            first = self.plan = self._first = self._planning.plan(self._instruction, viewpoint, self._heading)
            self._route, self._stops = first.route, first.stops
        if not first.stops or not (first.sure or self._drive_unsure):
            return _halt(offered, "arrived" if first.sure else "blocked" if _is_cut_off(first) else "unsure")
        if self._route[1:2] == [viewpoint]:
            self._route = self._route[1:]
        while len(self._stops) > 1 and self._stops[0] == viewpoint:
            self._stops = self._stops[1:]
        reopened = self._blocked & {(viewpoint, other) for other in offered}
        self._blocked -= reopened
        may_go_on = self._is_blocked and (reopened or has_new_map)
        if (
            viewpoint != self._route[0]
            or may_go_on
            or (has_new_map and walk_faults(self._planner.graph, self._route))
        ):
            self._plan_again(first, viewpoint)
        while self._route[1:] and self._route[1] not in offered:
            self._blocked.add((viewpoint, self._route[1]))
            self._plan_again(first, viewpoint)
        if not self._route[1:]:
            return _halt(offered, "blocked" if self._is_blocked else "arrived")
        return Decision(self._route[1], {other: float(other == self._route[1]) for other in offered}, 0.0)

    @property
    def _is_blocked(self) -> bool:
        return self.plan is not None and not self.plan.stops

    def _plan_again(self, first: Plan, viewpoint: str) -> None:
        known = self._planner.graph.index.keys()
        blocked = [*known & {*first.avoid}, *(lane for lane in self._blocked if {*lane} <= known)]
        gone = [stop for stop in self._stops if stop not in known]
        plan = _reroute(self._planner, [] if gone else self._stops, viewpoint, self._heading, blocked)
        if gone:
            plan = replace(plan, confidence=0.0, sure=False, reason=f"{gone[0]!r} is no longer on the map")
        elif plan.sure:  # A way was found, and any doubt about what was meant still stands.
            actions = first.actions[len(first.stops) - len(self._stops) :][-len(plan.stops) :]
            plan = replace(
                first, route=plan.route, stops=plan.stops, poses=plan.poses, actions=actions, alternatives=[]
            )
        self.plan, self._route = plan, plan.route


def _is_cut_off(plan: Plan) -> bool:
    return plan.intent == "go" and not plan.confidence


def _halt(offered: Sequence[str], status: Status) -> Decision:
    return Decision(None, dict.fromkeys(offered, 0.0), 1.0, status=status)


def _reroute(
    planner: SitePlanner, stops: Sequence[str], start: str, heading: float, blocked: Blocked
) -> Plan:
    here, *numbers = (_number(planner.graph, each) for each in (start, *stops))
    return planner.reroute(numbers, here, heading, *_numbers(planner.graph, blocked))


def _number(graph: Graph, waypoint: object) -> int:
    """Returns a waypoint's number in the graph. Its id is read as in files, where 7 and "7" are the same."""
    name = unicodedata.normalize("NFC", str(waypoint))
    if name not in graph.index:
        named = [graph.viewpoints[n] for n, names in enumerate(graph.names) if name in names]
        advice = f"that is a name of {named[0]!r}" if named else did_you_mean(name, graph.viewpoints)
        raise InputError(f"the site {graph.scan} has no waypoint {name!r:.80}; {advice}")
    return graph.index[name]


def _numbers(graph: Graph, blocked: Iterable[object]) -> tuple[set[int], set[tuple[int, int]]]:
    """Returns the blocked waypoints and the blocked lanes, by number."""
    if isinstance(blocked, str):
        raise InputError(f"blocked must be a list, such as [{blocked!r:.60}]")
    waypoints, lanes = set(), set()
    for each in blocked:
        if not isinstance(each, tuple | list):
            waypoints.add(_number(graph, each))
        elif len(each) == 2:
            lanes.add((_number(graph, each[0]), _number(graph, each[1])))
        else:
            raise InputError(f"what is blocked is a waypoint or a pair of them, not {each!r:.60}")
    return waypoints, lanes
