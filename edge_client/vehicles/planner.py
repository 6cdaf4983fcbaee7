"""What driving needs of a planner. A `Policy` is one."""

from collections.abc import Sequence
from typing import Protocol

from shared.navigation.graph import Graph

Blocked = str | tuple[str, str]  # a waypoint, or a lane as (from, to)


class Plan(Protocol):
    @property
    def route(self) -> Sequence[str]: ...

    @property
    def stops(self) -> Sequence[str]:
        """Where it halts, the goal last. Empty if there is no way."""

    @property
    def avoid(self) -> Sequence[str]:
        """Waypoints that the instruction rules out, also for a way round a blockage."""


class Planner(Protocol):
    @property
    def graph(self) -> Graph: ...

    def reroute(
        self, stops: Sequence[str], start: str, heading: float = ..., blocked: Sequence[Blocked] = ...
    ) -> Plan: ...
