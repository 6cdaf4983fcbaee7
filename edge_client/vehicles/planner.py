"""The interface that driving needs of a planner and its plans. `Policy` implements it."""

from collections.abc import Sequence
from typing import Protocol

from shared.navigation.graph import Graph

Blocked = str | tuple[str, str]  # a waypoint, or a lane as (from, to)


class Plan(Protocol):
    @property
    def route(self) -> Sequence[str]: ...

    @property
    def stops(self) -> Sequence[str]:
        """The waypoints at which the route halts, the goal last. There are none if there is no route."""

    @property
    def avoid(self) -> Sequence[str]:
        """The waypoints that the instruction rules out, which a detour must keep out of too."""


class Planner(Protocol):
    @property
    def graph(self) -> Graph: ...

    def reroute(
        self, stops: Sequence[str], start: str, heading: float = ..., blocked: Sequence[Blocked] = ...
    ) -> Plan: ...
