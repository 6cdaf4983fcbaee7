"""The routes to choose among: the tree of shortest ways from a start. A node is a route and its last step.

Stored models depend on the meaning of every column here.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from edge_client.agents.planner.sights import NAMES, PANORAMA, SLOTS, column_of
from shared.navigation.distances import Ways
from shared.navigation.views import COLUMNS, VIEW_SPACING
from shared.weights import Floats

Ints = NDArray[np.int64]

GEOMETRY, SIGHTS, REACH = 52, 7, 24  # the widths of `Tree.geometry`, `slots` and `reach`
_AROUND = np.arange(COLUMNS)
_SIDES = np.array([0, 3, 6, 9])  # ahead, right, behind and left, in columns
_SINES, _EXITS = slice(0, 5), slice(26, 38)  # in `Tree.geometry`
_TURN = math.radians(45)
_METRES = np.log1p(np.geomspace(1, 80, REACH // 2, dtype=np.float32))


class Tree(NamedTuple):
    """A parent comes before its children. The start is node 0: a step of no length, and its own parent."""

    waypoints: Ints  # [N]
    parents: Ints  # [N]
    steps: Ints  # [N]
    slots: Ints  # [SIGHTS, N]: ahead as it sets out; four ways round, the panorama and the names at its end
    geometry: Floats  # [N, GEOMETRY]
    reach: Floats  # [N, REACH]: how far it goes, in steps and in metres

    def ancestors(self) -> NDArray[np.uint8]:
        """[N, N]: 1 where the column's node lies before the row's on its route."""
        rows, size = [0], -(-len(self.parents) // 8)  # each row as the bits of one number
        for parent in self.parents.tolist()[1:]:
            rows.append(rows[parent] | 1 << parent)
        packed = np.frombuffer(b"".join([row.to_bytes(size, "little") for row in rows]), np.uint8)
        return np.unpackbits(packed.reshape(-1, size), 1, len(rows), "little")

    def keep(self, nodes: Ints) -> "Tree":
        """These nodes, in rising order. The parent of each must be among them."""
        parents = np.searchsorted(nodes, self.parents[nodes])
        columns = self.steps[nodes], self.slots[:, nodes], self.geometry[nodes], self.reach[nodes]
        return Tree(self.waypoints[nodes], parents, *columns)

    def mirrored(self) -> "Tree":
        """As it would be in the building's mirror image."""
        geometry = self.geometry.copy()
        geometry[:, _SINES] *= -1
        geometry[:, _EXITS] = self.geometry[:, _EXITS][:, -_AROUND]
        return self._replace(slots=self.slots[[0, 1, 4, 3, 2, 5, 6]], geometry=geometry)


class Layout:
    """A site's positions, and the exits of each waypoint."""

    def __init__(self, positions: NDArray[np.float64], lanes: sparse.csr_array) -> None:
        self.positions = positions
        sources = np.repeat(np.arange(len(positions)), np.diff(lanes.indptr))
        dx, dy, dz = (positions[lanes.indices] - positions[sources]).T
        nearness = 4 * np.cos(np.arctan2(dx, dy)[:, None] - _AROUND * VIEW_SPACING) - 3
        self._exits = np.zeros((len(positions), COLUMNS), np.float32)
        np.maximum.at(self._exits, sources, nearness)
        self._junctions = np.zeros((3, len(positions)), np.float32)  # exits, their highest and lowest rise
        self._junctions[0] = np.log1p(np.diff(lanes.indptr)) - 1
        np.maximum.at(self._junctions[1], sources, np.tanh(2 * dz))
        np.minimum.at(self._junctions[2], sources, np.tanh(2 * dz))

    def tree(self, ways: Ways, heading: float, waypoints: Ints) -> Tree:
        """The routes to these waypoints. A route steps over those that are left out."""
        waypoints, parents, steps = _link(ways, waypoints)
        before = np.where(steps > 0, ways.before[waypoints], ways.start)
        move = (self.positions[waypoints] - self.positions[before]).T.astype(np.float32)
        facing = np.arctan2(move[0], move[1])
        facing[0] = column_of(heading) * VIEW_SPACING  # as simulators snap it
        column = column_of(facing)
        rows = SLOTS * waypoints
        sides = rows + (column + _SIDES[:, None]) % COLUMNS
        slots = np.vstack([SLOTS * before + column, sides, rows + PANORAMA, rows + NAMES])
        exits = self._exits[waypoints, (column + _AROUND[:, None]) % COLUMNS]
        offset = (self.positions[waypoints] - self.positions[ways.start]).T.astype(np.float32)
        walked = ways.metres[waypoints].astype(np.float32)
        geometry = np.vstack(
            [
                *_motion(move, offset, walked, facing, parents),
                steps == np.arange(5)[:, None],
                np.log1p(steps) - 1.5,
                exits,
                self._junctions[:, waypoints],
                _openings_passed(facing - facing[parents], exits, parents),
            ],
            dtype=np.float32,
        )
        return Tree(waypoints, parents, steps, slots, geometry.T.copy(), _reach(steps, walked))


def _link(ways: Ways, waypoints: Ints) -> tuple[Ints, Ints, Ints]:
    """The waypoints in an order that has parents first, each one's parent, and its number of steps."""
    wanted, nodes, parents, steps = set(waypoints.tolist()), {ways.start: 0}, [0], [0]
    ordered, before = [ways.start], ways.before.item
    for waypoint in waypoints.tolist():
        new = []
        while waypoint not in nodes:
            new.append(waypoint)
            waypoint = before(waypoint)
        node = nodes[waypoint]
        for waypoint in reversed(new):
            if waypoint in wanted:
                parents.append(node)
                steps.append(steps[node] + 1)
                node = len(ordered)
                ordered.append(waypoint)
            nodes[waypoint] = node
    return np.array(ordered), np.array(parents), np.array(steps)


def _motion(move: Floats, offset: Floats, walked: Floats, facing: Floats, parents: Ints) -> list[Floats]:
    turn, bearing = facing - facing[parents], np.arctan2(offset[0], offset[1])
    bearing[0] = facing[0]
    outward = facing - np.where(parents > 0, bearing[parents], facing)
    angles = np.array([turn, 2 * turn, facing - facing[0], outward, bearing - facing[0]])
    straight = np.hypot(offset[0], offset[1])
    lengths = np.log1p([np.hypot(move[0], move[1]), straight, walked, np.maximum(walked - straight, 0)]) - 1
    heights = np.tanh([2 * move[2], 6 * np.abs(move[2]), offset[2] / 2, 2 * offset[2], np.abs(offset[2])])
    return [np.sin(angles), np.cos(angles), lengths, heights, np.cos(turn) < math.cos(_TURN)]


def _openings_passed(turn: Floats, exits: Floats, parents: Ints) -> NDArray[np.bool_]:
    """[11, N]: whether a step takes the first, second... opening since the last turn, on its side or any."""
    right, left = (exits[side - 1 : side + 2].max(0) > 0.9 for side in (3, 9))
    here = (right + 64 * left + 4096 * (right | left)).tolist()  # three counts in one number
    here[0], passed = 0, [0]
    turns = np.cos(turn) < math.cos(_TURN)
    for node, (parent, is_turn) in enumerate(zip(parents.tolist()[1:], turns.tolist()[1:], strict=True), 1):
        passed.append(here[node] + (0 if is_turn else passed[parent]))
    counts = np.array(passed)[parents]
    own_side = np.where(np.sin(turn) > 0, counts % 64, counts // 64 % 64) * turns
    ordinals = np.arange(1, 5)[:, None]
    ahead = np.array(passed) // 4096 == ordinals[:3]
    return np.vstack([own_side == ordinals, counts // 4096 * turns == ordinals, ahead])


def _reach(steps: Ints, walked: Floats) -> Floats:
    bins = np.arange(REACH // 2)
    place = np.interp(np.log1p(walked), _METRES, bins)
    by_metres = np.maximum(1 - np.abs(place[:, None] - bins), 0)
    return np.hstack([np.minimum(steps, bins[-1])[:, None] == bins, by_metres], dtype=np.float32)
