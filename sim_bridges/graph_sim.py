"""The built-in simulator: many agents at once on navigation graphs, with MatterSim's discrete rules."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, takewhile

import numpy as np
from numpy.typing import NDArray

from shared.navigation.episode import Episode
from shared.navigation.observation import Surroundings, place_code
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, view_index
from shared.weights import Floats
from sim_bridges.house import House

Ints = NDArray[np.int64]


class Panoramas:
    """Each node's views. Captions leave most columns zero at any one node, and those are then left out."""

    def __init__(self, views: Sequence[Floats]) -> None:
        self._whole = views
        self._packed: Floats | None = None
        self.columns: Ints | None = None  # [nodes, kept], or None where the views are whole
        used = list(takewhile(lambda each: each.mean() < 0.5, (panorama.any(0) for panorama in views)))
        if len(used) == len(views):
            kept = max(1, np.sum(used, 1).max())
            self.columns = np.argsort(np.logical_not(used), kind="stable")[:, :kept].copy()
            packed = [panorama[:, columns] for panorama, columns in zip(views, self.columns, strict=True)]
            self._packed = np.array(packed, np.float32)

    def at(self, nodes: Ints) -> Floats:
        if self._packed is None:
            return np.array([self._whole[node] for node in nodes.tolist()], np.float32)
        return self._packed[nodes]


class World:
    """Houses as one set of tables. A viewpoint's node is its house's first row plus its number there."""

    def __init__(self, houses: Mapping[str, House]) -> None:
        self.houses = houses
        graphs = [house.graph for house in houses.values()]
        sizes = [len(graph.viewpoints) for graph in graphs]
        self.first_node = dict(zip(houses, accumulate(sizes, initial=0), strict=False))
        self.viewpoints = [viewpoint for graph in graphs for viewpoint in graph.viewpoints]
        self.panoramas = Panoramas(
            [house.views[n] for house in houses.values() for n in range(len(house.graph.viewpoints))]
        )
        self.number = np.concatenate([np.arange(size) for size in sizes])
        self.degree = np.array([len(others) for graph in graphs for others in graph.neighbours])
        self.neighbours = np.full((sum(sizes), max(1, self.degree.max())), -1)  # as numbers in the house
        bearings = np.zeros((*self.neighbours.shape, 3))
        for node, (graph, viewpoint) in enumerate((g, v) for g in graphs for v in g.viewpoints):
            for slot, candidate in enumerate(graph.candidates(viewpoint)):
                self.neighbours[node, slot] = graph.index[candidate.viewpoint]
                bearings[node, slot] = candidate.heading, candidate.elevation, candidate.distance
        self.candidate_views = view_index(bearings[..., 0], bearings[..., 1])
        self.bearings = bearings.astype(np.float32)
        nodes = np.arange(len(self.viewpoints))[:, None]
        reached = np.hstack([nodes, nodes - self.number[:, None] + self.neighbours])
        self.places = np.array([place_code(viewpoint) for viewpoint in self.viewpoints])[reached]

    def node(self, scan: str, viewpoint: str) -> int:
        return self.first_node[scan] + self.houses[scan].graph.index[viewpoint]


class Walkers:
    """Agents that stand at the starts of episodes. They are told nothing of the rest of the path."""

    def __init__(self, world: World, episodes: Sequence[Episode]) -> None:
        self.world = world
        self.nodes = np.array([world.node(episode.scan, episode.path[0]) for episode in episodes])
        self.facing = view_index([episode.heading for episode in episodes], 0.0)

    def observe(self) -> Surroundings:
        """Where the world's panoramas have `columns`, the views hold only those."""
        world, nodes = self.world, self.nodes
        slots = max(1, world.degree[nodes].max())
        return Surroundings(
            viewpoint=world.number[nodes],
            heading=VIEW_HEADINGS[self.facing].astype(np.float32),
            elevation=VIEW_ELEVATIONS[self.facing].astype(np.float32),
            candidates=world.neighbours[nodes, :slots],
            candidate_views=world.candidate_views[nodes, :slots],
            bearings=world.bearings[nodes, :slots],
            views=world.panoramas.at(nodes),
            places=world.places[nodes, : 1 + slots],
        )

    def move(self, agents: Ints, slots: Ints) -> None:
        """These agents each walk to the candidate in their slot and face its view. The rest are dropped.

        An agent that is listed twice becomes two.
        """
        world, nodes = self.world, self.nodes[agents]
        self.facing = world.candidate_views[nodes, slots]
        self.nodes = nodes - world.number[nodes] + world.neighbours[nodes, slots]
