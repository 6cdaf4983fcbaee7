"""The built-in simulator: many agents at once on navigation graphs, with MatterSim's discrete rules."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, takewhile

import numpy as np
from numpy.typing import NDArray

from shared.navigation.episode import Episode
from shared.navigation.observation import ObservationBatch, place_code
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, VIEWS, view_index
from shared.weights import Floats
from sim_bridges.house import House

Ints = NDArray[np.int64]


class Panoramas:
    """The 36 views of every node.

    Captions leave most columns zero at any one node, and those columns are then left out.
    """

    def __init__(self, houses: Iterable[House]) -> None:
        # Views may be made when they are asked for, so they are never all held at once.
        self._sources = [(house.views, number) for house in houses for number in house.graph.index.values()]
        self._packed: Floats | None = None
        self.columns: Ints | None = None  # [nodes, kept], or None where the views are whole
        nodes = range(len(self._sources))
        used = list(takewhile(lambda each: each.mean() < 0.5, (self._whole(node).any(0) for node in nodes)))
        if len(used) == len(nodes):
            kept = max(1, np.sum(used, 1).max())
            self.columns = np.empty((len(nodes), kept), np.int64)
            self._packed = np.empty((len(nodes), VIEWS, kept), np.float32)
            for node in nodes:
                self.columns[node] = np.argsort(~used[node], kind="stable")[:kept]
                self._packed[node] = self._whole(node)[:, self.columns[node]]

    def at(self, nodes: Ints) -> Floats:
        if self._packed is None:
            return np.array([self._whole(node) for node in nodes.tolist()], np.float32)
        return self._packed[nodes]

    def _whole(self, node: int) -> Floats:
        views, number = self._sources[node]
        return views[number]


class World:
    """Several houses as one set of tables, with a row for each node.

    A viewpoint's node is its house's first node plus its number in that house.
    """

    def __init__(self, houses: Mapping[str, House]) -> None:
        self.houses = houses
        graphs = [house.graph for house in houses.values()]
        sizes = [len(graph.viewpoints) for graph in graphs]
        self.first_node = dict(zip(houses, accumulate(sizes, initial=0), strict=False))
        self.viewpoints = [viewpoint for graph in graphs for viewpoint in graph.viewpoints]
        self.panoramas = Panoramas(houses.values())
        self.number = np.concatenate([np.arange(size) for size in sizes])
        self.places = np.array([place_code(viewpoint) for viewpoint in self.viewpoints])
        self.degree = np.array([len(others) for graph in graphs for others in graph.neighbours])
        # The tables below have a row for each lane, node after node, and then one row of padding.
        self.first_lane = self.degree.cumsum() - self.degree
        self.ends = np.array([*(n for g in graphs for others in g.neighbours for n in others), -1])
        lanes = (lane for graph in graphs for each in graph.viewpoints for lane in graph.candidates(each))
        bearings = np.zeros((len(self.ends), 3))
        for row, lane in enumerate(lanes):
            bearings[row] = lane.heading, lane.elevation, lane.distance
        self.lane_views = view_index(bearings[:, 0], bearings[:, 1])
        self.bearings = bearings.astype(np.float32)

    def node(self, scan: str, viewpoint: str) -> int:
        return self.first_node[scan] + self.houses[scan].graph.index[viewpoint]


class BatchSimulator:
    """A batch of agents that begin at the starts of episodes, and know nothing of the rest of the path."""

    def __init__(self, world: World, episodes: Sequence[Episode]) -> None:
        self.world = world
        self.nodes = np.array([world.node(episode.scan, episode.path[0]) for episode in episodes])
        self.facing = view_index([episode.heading for episode in episodes], 0.0)

    def observe(self) -> ObservationBatch:
        """Returns what each agent sees. If the world's panoramas have `columns`, views hold only those."""
        world, nodes = self.world, self.nodes
        degree, number = world.degree[nodes, None], world.number[nodes]
        slots = np.arange(max(1, degree.max()))
        lanes = np.where(slots < degree, world.first_lane[nodes, None] + slots, -1)
        candidates = world.ends[lanes]
        return ObservationBatch(
            viewpoint=number,
            heading=VIEW_HEADINGS[self.facing].astype(np.float32),
            elevation=VIEW_ELEVATIONS[self.facing].astype(np.float32),
            candidates=candidates,
            candidate_views=world.lane_views[lanes],
            bearings=world.bearings.take(lanes, 0),
            views=world.panoramas.at(nodes),
            places=world.places[np.column_stack([nodes, (nodes - number)[:, None] + candidates])],
        )

    def move(self, agents: Ints, slots: Ints) -> None:
        """Moves each of these agents to the candidate in its slot, facing that candidate's view.

        An agent that is not listed is dropped, and one that is listed twice becomes two.
        """
        world, nodes = self.world, self.nodes[agents]
        lanes = world.first_lane[nodes] + slots
        self.facing = world.lane_views[lanes]
        self.nodes = nodes - world.number[nodes] + world.ends[lanes]
