"""Follows directions on the graph as a person would: on along the corridor, and round the corners named."""

import math
import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

from edge_client.agents.planner.language import english
from edge_client.agents.planner.language.clauses import ORDINAL, Clause
from edge_client.agents.planner.language.errands import Leg
from edge_client.agents.planner.language.roles import Part, Role
from edge_client.agents.planner.language.scenery import bearing
from shared.navigation.graph import Graph

_SIDES = {"left": -math.pi / 2, "right": math.pi / 2}
_ONWARD, _SIDEWAYS = math.radians(40), math.radians(55)  # how far a lane may be from ahead, or from a side
_MOST_MOVES = 200  # along one corridor
_MOST_CLAUSES = 32
_SPUR = 3  # moves from a corridor to the end of a room

_SIDE = re.compile(r"\b(on (?:the|your) )?(left|right)\b")
_COUNT = re.compile(rf"(?:^|\b(?:the|your) )({ORDINAL}) (?!to\b|turn (?:left|right)|go\b)")
_AT_THE_END = re.compile(r"\bthe (very |far )?end\b|all the way|as far as you can")
_REVERSING = re.compile(r"\b(turn \w* ?(a?round|back)|u turn|go back)\b")


class Pose(NamedTuple):
    waypoint: int
    heading: float
    is_spent: bool = True  # its own openings are behind the count: it was started from, or passed


class _LostError(Exception):
    """The directions do not fit the graph."""


def follow(graph: Graph, leg: Leg, start: int, heading: float) -> int | None:
    """Where a leg's directions end, if they fit."""
    walker = _Walker(graph, Pose(start, heading))
    parts = {start: list(each) for start, each in groupby(leg.parts, lambda part: part.clause.start)}
    try:
        for clause in leg.clauses[:_MOST_CLAUSES]:
            walker.obey(clause, parts.get(clause.start, []))
    except _LostError:
        return None
    return walker.finish() if len(leg.clauses) <= _MOST_CLAUSES else None


def door_of(graph: Graph, waypoint: int) -> int:
    """Where a room opens off the corridor: "left at the kitchen" is done there."""
    if (
        len(graph.neighbours[waypoint]) != 1
        or waypoint not in graph.neighbours[graph.neighbours[waypoint][0]]
    ):
        return waypoint
    before, here = waypoint, graph.neighbours[waypoint][0]
    for _ in range(_SPUR):
        onward = [each for each in graph.neighbours[here] if each != before]
        if len(onward) != 1:
            return here
        before, here = here, onward[0]
    return graph.neighbours[waypoint][0]


class _Walker:
    def __init__(self, graph: Graph, pose: Pose) -> None:
        self._graph, self._pose, self._start = graph, pose, pose
        self._has_turned_off = False  # as its last move

    def obey(self, clause: Clause, parts: list[Part]) -> None:
        text = clause.text
        side, count = _SIDE.search(text), _COUNT.search(text)
        later = [part for part in parts if side and _comes_after(part, side)]
        for part in parts:
            if part not in later:
                self._reach(part)
        if _AT_THE_END.search(text):
            *_, self._pose = self._corridor()
            self._pose, self._has_turned_off = self._pose._replace(is_spent=False), False
        if count:
            counted = next((part for part in parts if part.role is Role.COUNTED), None)
            self._count(english.ORDINALS[count[1]], side[2] if side else "", counted)
        elif side and not (side[1] and any(part.cue in english.PASSING for part in parts)):
            self._turn(side[2])
        elif _REVERSING.search(text):
            self._pose = self._pose._replace(heading=self._pose.heading + math.pi)
        for part in later:
            self._reach(part)

    def finish(self) -> int | None:
        """After a last turn it goes on into the room, if that is where the turn leads."""
        graph = self._graph
        if self._has_turned_off:
            for pose in islice(self._corridor(), _SPUR):
                exits = len(graph.neighbours[pose.waypoint])
                if graph.names[pose.waypoint] or exits == 1:
                    return pose.waypoint
                if exits > 2:
                    break
        return None if self._pose == self._start else self._pose.waypoint

    def _reach(self, part: Part) -> None:
        graph, here, waypoints = self._graph, self._pose.waypoint, part.phrase.waypoints
        if part.role is Role.ORIGIN and len(graph.neighbours[here]) == 1:
            self._go_to({door_of(graph, here)}, is_spent=False)
        if part.role not in (Role.LANDMARK, Role.THROUGH) or part.phrase.words[-1] in english.WAYS - {"lift"}:
            return
        if not waypoints:
            raise _LostError
        if part.cue.startswith("toward"):
            path = self._path_to(set(waypoints))
            self._pose = self._pose._replace(heading=bearing(graph, *path[:2])) if path[1:] else self._pose
        else:
            is_entered = part.role is Role.THROUGH
            doors = set(waypoints) if is_entered else {door_of(graph, waypoint) for waypoint in waypoints}
            self._go_to(doors, is_spent=part.cue in english.PASSING)

    def _go_to(self, waypoints: set[int], is_spent: bool) -> None:
        """Along the corridor if one of them is on it, and else to the nearest."""
        found = next((pose for pose in self._corridor() if pose.waypoint in waypoints), None)
        if found is None:
            path = self._path_to(waypoints)
            found = Pose(path[-1], bearing(self._graph, *path[-2:]))
        self._pose, self._has_turned_off = found._replace(is_spent=is_spent), False

    def _path_to(self, waypoints: set[int]) -> list[int]:
        ways = self._graph.ways_from(self._pose.waypoint)
        nearest = min(waypoints, key=ways.metres.item)
        if math.isinf(ways.metres[nearest]):
            raise _LostError
        return ways.path_to(nearest)

    def _turn(self, side: str) -> None:
        """At the first opening. One that has only just been passed counts if no other follows."""
        here = self._pose
        poses = [*self._corridor()]
        if here.is_spent and here.waypoint != self._start.waypoint:
            poses = [*poses[1:], here]
        self._enter(next(((pose, each) for pose in poses for each in self._openings(pose, side)), None))

    def _count(self, number: int, side: str, counted: Part | None) -> None:
        poses = [*self._corridor()][self._pose.is_spent :]
        kind = (
            counted.phrase.waypoints if counted and counted.phrase.words[-1] not in english.OPENINGS else ()
        )
        found = [
            (pose, each)
            for pose in poses
            for each in [pose.waypoint, *self._openings(pose, side)]
            if each in kind
        ]
        if len(found) < abs(number):
            found = [(pose, each) for pose in poses for each in self._openings(pose, side)]
        self._enter(found[number - (number > 0)] if len(found) >= abs(number) else None)

    def _enter(self, opening: tuple[Pose, int] | None) -> None:
        if opening is None:
            raise _LostError
        pose, waypoint = opening
        self._has_turned_off = waypoint != pose.waypoint
        heading = bearing(self._graph, pose.waypoint, waypoint) if self._has_turned_off else pose.heading
        self._pose = Pose(waypoint, heading, is_spent=False)

    def _openings(self, pose: Pose, side: str) -> list[int]:
        """The lane nearest to that side, or to each."""
        sides = [_SIDES[side]] if side else _SIDES.values()
        lanes = [self._lane(pose.waypoint, pose.heading + angle, _SIDEWAYS) for angle in sides]
        return [lane for lane in lanes if lane is not None]

    def _lane(self, waypoint: int, heading: float, within: float) -> int | None:
        graph = self._graph
        apart = {
            other: abs(math.remainder(bearing(graph, waypoint, other) - heading, math.tau))
            for other in graph.neighbours[waypoint]
        }
        return min((other for other in apart if apart[other] < within), key=apart.__getitem__, default=None)

    def _corridor(self) -> Iterator[Pose]:
        """From here straight on, and round bends where there is no choice."""
        pose, seen = self._pose, {self._pose.waypoint}
        for _ in range(_MOST_MOVES):
            yield pose
            onward = self._lane(pose.waypoint, pose.heading, _ONWARD)
            others = [each for each in self._graph.neighbours[pose.waypoint] if each not in seen]
            onward = others[0] if onward is None and len(others) == 1 else onward
            if onward is None or onward in seen:
                return
            seen.add(onward)
            pose = Pose(onward, bearing(self._graph, pose.waypoint, onward))


def _comes_after(part: Part, side: re.Match[str]) -> bool:
    """ "Turn left past the lift" is done in the order said, and "turn left at the lift" is not."""
    is_said_later = side.start() < len(part.clause.text) - len(part.tail)
    return is_said_later and part.cue not in ("at", "by", "near", "after", "before")
