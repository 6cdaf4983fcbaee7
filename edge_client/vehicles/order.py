"""A part of a course as a VDA 5050 order, and what a vehicle's state says about that order.

An order ends where the vehicle is to halt, and has no horizon: some vehicles drive through one, and others
cannot be released from it. Nodes go by their index, never by id, since a route may pass a waypoint twice.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from edge_client.vehicles.course import Edge, Node
from edge_client.vehicles.dialects import Dialect
from edge_client.vehicles.factsheet import Factsheet
from edge_client.vehicles.location import ARRIVAL_METRES, AT_WAYPOINT_METRES, Blocked
from edge_client.vehicles.messages import ORDER_PREFIX, Command, Error, Position, State, new_id
from shared.site.rules import Action

_REFUSALS = ("validationError", "validationOrder", "orderError", "orderUpdateError", "noRouteError")
# Version 2 has no standard error for a blocked way, so makers' own words must do.
_IN_THE_WAY = re.compile("block|obstruct|obstacle|unreachable|no.?route", re.IGNORECASE)
_WAY_BLOCKED = re.compile("no.?route|(?=.*(edge|path|route|lane|way)).*(block|obstruct)", re.IGNORECASE)


class Departure(Struct, frozen=True):
    """How the vehicle stood when an order was made."""

    header_id: int
    order_id: str
    last_node_id: str
    last_node_sequence_id: int
    position: Position | None

    @classmethod
    def of(cls, state: State) -> "Departure":
        last_node = state.last_node_id, state.last_node_sequence_id
        return cls(state.header_id, state.order_id, *last_node, state.agv_position)

    def still_holds(self, state: State) -> bool:
        """Returns whether the vehicle is idle, and has not moved, restarted or taken another order."""
        here, there = self.position, state.agv_position
        has_moved = here and there and here.metres_to(there.x, there.y) > AT_WAYPOINT_METRES
        is_same = (state.order_id, state.last_node_id) == (self.order_id, self.last_node_id)
        return is_same and not has_moved and not state.busy and state.header_id >= self.header_id


class Order(Struct, frozen=True):
    id: str
    update_id: int
    first_sequence_id: int
    nodes: tuple[Node, ...]
    departure: Departure

    @classmethod
    def over(cls, nodes: Sequence[Node], state: State) -> "Order":
        """Returns a new order, or else an update of the last one.

        A vehicle that still lists the nodes of its last order takes that to be active, and refuses a new one.
        """
        if state.keeps_passed_nodes and state.order_id and state.last_node_id == nodes[0].waypoint:
            ids = state.order_id, state.order_update_id + 1, state.last_node_sequence_id
        else:
            ids = new_id(ORDER_PREFIX), 0, 0
        return cls(*ids, tuple(nodes), Departure.of(state))

    @property
    def last(self) -> int:
        return len(self.nodes) - 1

    @property
    def actions(self) -> dict[str, Action]:
        """All of its actions, by their ids."""
        at_nodes = (self._identify(node.actions, 2 * index) for index, node in enumerate(self.nodes))
        on_edges = (self._identify(edge.actions, 2 * index - 1) for index, edge in self.edges())
        return {key: action for each in (*at_nodes, *on_edges) for key, action in each}

    def edges(self, after: int = 0) -> Iterator[tuple[int, Edge]]:
        """Yields each edge past the node `after`, with the index of the node that it leads to."""
        for index in range(max(after, 0) + 1, len(self.nodes)):
            if edge := self.nodes[index].edge:
                yield index, edge

    def command(self, factsheet: Factsheet, dialect: Dialect) -> Command:
        nodes = [self._node(index, factsheet, dialect) for index in range(len(self.nodes))]
        edges = [self._edge(index, edge, factsheet) for index, edge in self.edges()]
        body = {"orderId": self.id, "orderUpdateId": self.update_id, "nodes": nodes, "edges": edges}
        return Command("order", body)

    def is_shown_by(self, state: State) -> bool:
        return state.order_id == self.id and state.order_update_id >= self.update_id

    def reached(self, state: State, so_far: int) -> int:
        """Returns the index of the last node that the vehicle has passed, or -1.

        Until the vehicle passes the first node, its state still names a node of the previous order.
        """
        if not self.is_shown_by(state):
            return so_far
        sequence_id, node_id, before = state.last_node_sequence_id, state.last_node_id, self.departure
        index = (sequence_id - self.first_sequence_id) // 2
        if not (0 <= index <= self.last and self._node_id(index) == node_id):
            is_at_end = not state.node_states and node_id == self._node_id(self.last)
            return self.last if is_at_end else so_far  # Some vehicles do not keep the sequence id up.
        may_be_old = sequence_id == before.last_node_sequence_id and so_far < 0 < index
        is_ahead = any(node.sequence_id <= sequence_id for node in state.node_states)
        is_old = may_be_old and is_ahead and node_id in (before.last_node_id, self._node_id(0))
        return so_far if is_old else max(index, so_far)

    def miss(self, state: State) -> str:
        """Returns how the vehicle's position belies its arrival at the last node, or "" if it does not."""
        position, goal = state.agv_position, self.nodes[-1]
        if position is None:
            return ""
        if not position.position_initialized:
            return "does not know its position"
        if position.map_id not in (goal.map_id, ""):
            return f"is on the map {position.map_id!r}, not on {goal.map_id!r}"
        metres = position.metres_to(goal.x, goal.y)
        return f"stands {metres:.1f} m from it" if metres > ARRIVAL_METRES else ""

    def is_refused_by(self, error: Error) -> bool:
        if orders := error.references("orderId"):
            return self.id in orders
        actions = error.references("actionId") - self.actions.keys()
        return error.error_type in _REFUSALS and not (
            actions or "instantActions" in error.references("topic")
        )

    def blockage(self, state: State, reached: int, new: Sequence[Error]) -> Blocked | None:
        """Returns the waypoint or lane ahead that the vehicle reports as blocked, if any.

        `new` holds the errors that came after the order was sent. An older error counts only if the vehicle
        still reports it once it has taken the order.
        """
        ours = self.is_shown_by(state)
        stuck = ours and not state.driving and not state.hold
        for error in state.errors if ours else new:
            in_the_way = _IN_THE_WAY.search(str(error))
            edges, nodes = error.references("edgeId"), error.references("nodeId")
            unplaced = ours and error in new and not edges and not nodes
            for number, (index, edge) in enumerate(self.edges(reached)):
                a, b = edge.lane
                on_edge = self._edge_id(index) in edges and (in_the_way or (stuck and number == 0))
                if on_edge or (unplaced and _WAY_BLOCKED.match(error.error_type[:100])):
                    return b if a == b else edge.lane
                if b in nodes and in_the_way and not edges:
                    return b
        return None

    def _node_id(self, index: int) -> str:
        return self.nodes[index].waypoint or f"{self.id}-start"

    def _edge_id(self, index: int) -> str:
        return f"{self._node_id(index - 1)}-{self._node_id(index)}"

    def _identify(self, actions: Iterable[Action], offset: int) -> list[tuple[str, Action]]:
        stem = f"{self.id}-{self.update_id}-{offset}"
        return [(f"{stem}-{number}", action) for number, action in enumerate(actions)]

    def _actions(self, actions: Iterable[Action], offset: int) -> list[dict[str, Any]]:
        return [
            msgspec.to_builtins(action) | {"actionId": key, "blockingType": action.blocking_type}
            for key, action in self._identify(actions, offset)
        ]

    def _node(self, index: int, factsheet: Factsheet, dialect: Dialect) -> dict[str, Any]:
        node, here = self.nodes[index], self.departure.position
        theta, deviation = node.theta, dialect.passing_deviation if 0 < index < self.last else 0.0
        if index == 0 and here:  # A vehicle refuses an order unless it stands as the first node says.
            theta, gap = math.remainder(here.theta, math.tau), here.metres_to(node.x, node.y)
            deviation = round(gap + 0.1, 2) if gap > 0.01 else 0.0
        optional = _taken_by(factsheet, theta=theta, **{dialect.deviation: deviation or None})
        return {
            "nodeId": self._node_id(index),
            "sequenceId": self.first_sequence_id + 2 * index,
            "released": True,
            "nodePosition": {"x": float(node.x), "y": float(node.y), "mapId": node.map_id} | optional,
            "actions": self._actions(node.actions, 2 * index),
        }

    def _edge(self, index: int, edge: Edge, factsheet: Factsheet) -> dict[str, Any]:
        rotation = None if edge.rotation_allowed else False
        return {
            "edgeId": self._edge_id(index),
            "sequenceId": self.first_sequence_id + 2 * index - 1,
            "released": True,
            "startNodeId": self._node_id(index - 1),
            "endNodeId": self._node_id(index),
            "actions": self._actions(edge.actions, 2 * index - 1),
        } | _taken_by(
            factsheet, maxSpeed=edge.max_speed, orientation=edge.orientation, rotationAllowed=rotation
        )


def _taken_by(factsheet: Factsheet, **fields: object) -> dict[str, object]:
    return {key: value for key, value in fields.items() if value is not None and factsheet.takes(key)}
