"""Turns a route into a VDA 5050 order, and reads what a vehicle's state says about that order.

An order is released one leg at a time, and a leg ends at a stop. Nodes are identified by their index in the
route, never by id, since a route may pass a waypoint twice.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Protocol

from typing_extensions import Self

from edge_client.vehicles.location import Blocked, Floors, Location, map_ids
from edge_client.vehicles.messages import Command, Error, State, VehicleError, new_id
from shared.navigation.graph import Graph

_REFUSALS = ("validationError", "orderError", "orderUpdateError", "noRouteError")
# Version 2 has no standard error for a blocked way, so makers' own words must do.
_IN_THE_WAY = re.compile("block|obstruct|obstacle|unreachable|no.?route", re.IGNORECASE)
_WAY_BLOCKED = re.compile("no.?route|(?=.*(edge|path|route|lane|way)).*(block|obstruct)", re.IGNORECASE)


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
    """What driving needs of a planner. `Policy` implements it."""

    @property
    def graph(self) -> Graph: ...

    def reroute(
        self, stops: Sequence[str], start: str, heading: float = ..., blocked: Sequence[Blocked] = ...
    ) -> Plan: ...


@dataclass(frozen=True)
class Node:
    id: str
    x: float
    y: float
    map_id: str
    deviation: float = 0.0  # metres; 0 leaves it to the vehicle


@dataclass(frozen=True)
class Order:
    id: str
    nodes: tuple[Node, ...]
    stop_indices: tuple[int, ...]  # the index in `nodes` of each stop, the goal last
    lead_in: bool  # whether the first node is the vehicle's position and not a waypoint
    leg: int = 0  # also the orderUpdateId

    @classmethod
    def along(cls, plan: Plan, graph: Graph, start: Location, floors: Floors) -> Self:
        route, here, order_id = list(plan.route), start.position, new_id("edgenavi")
        _check_plan(plan, graph, start)
        waypoints = zip(route, map_ids(graph, route, here.map_id, floors), strict=True)
        nodes = []
        for waypoint, map_id in waypoints:
            x, y, _ = graph.positions[graph.index[waypoint]].tolist()
            nodes.append(Node(waypoint, x, y, map_id))
        # A vehicle refuses an order unless it stands within the first node's deviation.
        if not start.at_waypoint:
            nodes.insert(0, Node(f"{order_id}-start", here.x, here.y, here.map_id))
        elif (gap := math.hypot(nodes[0].x - here.x, nodes[0].y - here.y)) > 0.01:
            nodes[0] = replace(nodes[0], deviation=round(gap + 0.1, 2))
        stop_indices = _stop_indices([node.id for node in nodes], plan)
        return cls(order_id, tuple(nodes), stop_indices, lead_in=not start.at_waypoint)

    @property
    def leg_end(self) -> int:
        """The index of the last released node, which is as far as the vehicle may drive for now."""
        return self.stop_indices[self.leg]

    def next_leg(self) -> Self:
        return replace(self, leg=self.leg + 1)

    def command(self) -> Command:
        """Returns the message for the current leg. An update starts with the previous leg's last node."""
        first = self.stop_indices[self.leg - 1] if self.leg else 0
        nodes = [self._node(index) for index in range(first, len(self.nodes))]
        edges = [self._edge(index) for index in range(first + 1, len(self.nodes))]
        body = {"orderId": self.id, "orderUpdateId": self.leg, "nodes": nodes, "edges": edges}
        return Command("order", body)

    def reached(self, state: State) -> int:
        """Returns the index of the last node that the vehicle has passed, or -1.

        Until the vehicle passes the first node, its state still names a node of the previous order.
        """
        index = state.last_node_sequence_id // 2
        named = 0 <= index < len(self.nodes) and self.nodes[index].id == state.last_node_id
        passed = all(node.sequence_id > 2 * index for node in state.node_states)
        return index if state.order_id == self.id and named and passed else -1

    def is_refused_by(self, error: Error) -> bool:
        if orders := error.references("orderId"):
            return self.id in orders
        about_action = error.references("actionId") or "instantActions" in error.references("topic")
        return error.error_type in _REFUSALS and not about_action

    def blockage(self, state: State, new: Sequence[Error]) -> Blocked | None:
        """Returns the waypoint or lane on this leg that the vehicle reports as blocked, if any.

        `new` holds the errors that came after the order was sent. An older error counts only if the vehicle
        still reports it once it has taken the order.
        """
        ahead = range(max(self.reached(state), 0) + 1, self.leg_end + 1)
        ours = state.order_id == self.id
        stuck = ours and not state.driving and not state.hold
        for error in state.errors if ours else new:
            in_the_way = _IN_THE_WAY.search(str(error))
            edges, nodes = error.references("edgeId"), error.references("nodeId")
            for index in ahead:
                if self._edge_id(index) in edges and (in_the_way or (stuck and index == ahead[0])):
                    return self._way_to(index)
                if self.nodes[index].id in nodes and in_the_way and not edges:
                    return self.nodes[index].id
            unplaced = ours and ahead and error in new and not edges and not nodes
            if unplaced and _WAY_BLOCKED.match(error.error_type[:100]):
                return self._way_to(ahead[0])
        return None

    def _way_to(self, index: int) -> Blocked:
        end = self.nodes[index].id
        return end if self.lead_in and index == 1 else (self.nodes[index - 1].id, end)

    def _edge_id(self, index: int) -> str:
        return f"{self.nodes[index - 1].id}-{self.nodes[index].id}"

    def _node(self, index: int) -> dict[str, Any]:
        # A node has no theta, because a vehicle would have to turn to it on the spot, which not all can.
        node = self.nodes[index]
        deviation = {"allowedDeviationXY": node.deviation} if node.deviation else {}
        return {
            "nodeId": node.id,
            "sequenceId": 2 * index,
            "released": index <= self.leg_end,
            "nodePosition": {"x": node.x, "y": node.y, "mapId": node.map_id} | deviation,
            "actions": [],
        }

    def _edge(self, index: int) -> dict[str, Any]:
        return {
            "edgeId": self._edge_id(index),
            "sequenceId": 2 * index - 1,
            "released": index <= self.leg_end,
            "startNodeId": self.nodes[index - 1].id,
            "endNodeId": self.nodes[index].id,
            "actions": [],
        }


def _check_plan(plan: Plan, graph: Graph, start: Location) -> None:
    """Raises if the plan cannot be driven. The vehicle may have moved since, or the site changed."""
    if not plan.stops or not plan.route or plan.stops[-1] != plan.route[-1]:
        raise VehicleError("the plan leads to no goal")
    if plan.route[0] not in start.entries:
        raise VehicleError(
            f"the plan starts at {plan.route[0]!r}, but the vehicle is at {start.waypoint!r}: plan again"
        )
    for a, b in pairwise(plan.route):
        if b not in graph.index or not graph.linked(a, b):
            raise VehicleError(f"the site has no lane from {a!r} to {b!r}: plan again")


def _stop_indices(ids: list[str], plan: Plan) -> tuple[int, ...]:
    """Returns the index of each stop's first visit after the previous stop. The goal is the last node."""
    indices = [0]
    for stop in plan.stops[:-1]:
        if stop not in ids[indices[-1] :]:
            raise VehicleError(f"the plan's route does not pass its stop {stop!r} in order")
        indices.append(ids.index(stop, indices[-1]))
    return tuple(sorted({*indices[1:], len(ids) - 1}))
