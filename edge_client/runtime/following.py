"""Follows a plan a step at a time, and plans again when the robot is moved or a way is blocked."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from edge_client.runtime.answers import Decision, Plan
from shared.navigation.observation import Candidate
from shared.weights import Floats

Lane = tuple[str, str]
MakePlan = Callable[[str, Sequence[str | Lane]], Plan]  # from a start, and what is blocked
Reroute = Callable[[Sequence[str], str, Sequence[str | Lane]], Plan]  # through the stops that remain


class PlanFollower:
    """The instruction is read once, where it was given. Only the way to its stops changes after that."""

    def __init__(self, make_plan: MakePlan, reroute: Reroute) -> None:
        self._make_plan, self._reroute = make_plan, reroute
        self.plan: Plan | None = None
        self._blocked: set[Lane] = set()
        self._route: list[str] = []  # from where the robot stands
        self._stops: list[str] = []  # that remain; the goal always does

    def step(self, viewpoint: str, candidates: Sequence[Candidate], views: Callable[[], Floats]) -> Decision:
        offered = [each.viewpoint for each in candidates]
        if self.plan is None:
            self.plan = self._first = self._make_plan(viewpoint, ())
            self._route, self._stops = self.plan.route, self.plan.stops
        if self._route[1:2] == [viewpoint]:
            self._route = self._route[1:]
        while len(self._stops) > 1 and self._stops[0] == viewpoint:
            self._stops = self._stops[1:]
        reopened = self._blocked & {(viewpoint, other) for other in offered}
        self._blocked -= reopened
        if viewpoint != self._route[0] or (reopened and not self.plan.stops):
            self._plan_again(viewpoint)
        while self._route[1:] and self._route[1] not in offered:
            self._blocked.add((viewpoint, self._route[1]))
            self._plan_again(viewpoint)
        onward = self._route[1] if self._route[1:] else None
        return Decision(onward, {other: float(other == onward) for other in offered}, float(onward is None))

    def _plan_again(self, viewpoint: str) -> None:
        first = self._first
        self.plan = self._reroute(self._stops, viewpoint, [*first.avoid, *sorted(self._blocked)])
        if self.plan.sure:  # A way was found, and the doubts about what was meant still stand.
            doubts = {"confidence": first.confidence, "sure": first.sure, "reason": first.reason}
            self.plan = replace(self.plan, avoid=first.avoid, **doubts)  # type: ignore[arg-type]
        self._route = self.plan.route
