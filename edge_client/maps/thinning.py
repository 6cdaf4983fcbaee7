"""Takes out the waypoints that directions have no use for, and keeps every link clear of the walls."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import TypeVar

import networkx as nx
import numpy as np

from edge_client.maps.free_space import FreeSpace, distance_to_segment
from edge_client.maps.places import Place, Roadmap, link_length

Node = TypeVar("Node", int, Place)

_NUDGES = np.array(sorted(product(range(-3, 4), repeat=2), key=lambda step: math.hypot(*step))) / 10


def thin(roadmap: Roadmap, space: FreeSpace, spacing: float, leeway: float) -> None:
    close = min(spacing / 3, 1.0)

    def settle() -> None:
        while _merge_close(roadmap, space, close) + _straighten(roadmap, space, leeway):
            pass

    settle()
    _open_rings(roadmap, close)
    settle()


def chains(axis: "nx.Graph[Node]") -> Iterator[list[Node]]:
    """The stretches between junctions and ends. A lone ring starts anywhere."""
    ends = {node for node in axis if len(axis[node]) != 2} or {min(axis)}
    walked = set()
    for end in sorted(ends):
        for step in axis[end]:
            if (end, step) not in walked:
                chain = [end, step]
                while chain[-1] not in ends:
                    chain.append(next(node for node in axis[chain[-1]] if node != chain[-2]))
                walked.add((chain[-1], chain[-2]))
                yield chain


def _merge_close(roadmap: Roadmap, space: FreeSpace, close: float) -> int:
    """Makes one waypoint of two that are close, such as those before two doors that face each other."""
    before = len(roadmap)
    for a, b in sorted(roadmap.edges, key=lambda link: math.dist(*link)):
        if roadmap.has_edge(a, b) and math.dist(a, b) < close and len(roadmap) > 2:
            others = sorted({*roadmap[a], *roadmap[b]} - {a, b})
            around = np.mean([a, b], axis=0) + close * _NUDGES
            choices = [(x, y) for x, y in around[space.clearance(around) >= space.margin].tolist()]
            # A junction stays where it is, so that a corridor stays straight.
            ends = sorted((a, b), key=lambda place: -len(roadmap[place]))
            first = int(len(roadmap[a]) == len(roadmap[b]))
            for place in [*choices[:first], *ends, *choices[first:]]:
                if place not in others and all(space.passable(place, other) for other in others):
                    roadmap.remove_nodes_from((a, b))
                    nx.add_star(roadmap, [place, *others])
                    break
    return before - len(roadmap)


def _straighten(roadmap: Roadmap, space: FreeSpace, leeway: float) -> int:
    """Removes the waypoints that neither join ways nor turn a corner."""
    before = len(roadmap)
    for place in list(roadmap):
        if len(roadmap[place]) == 2:
            a, b = roadmap[place]
            stray = distance_to_segment(np.array(place), np.array(a), np.array(b))
            if stray < leeway * space.clearance([place])[0] and space.passable(a, b):
                roadmap.remove_node(place)
                roadmap.add_edge(a, b)
    return before - len(roadmap)


def _open_rings(roadmap: Roadmap, close: float) -> None:
    """Of two ways round a pillar, or two lanes of one corridor, the more direct is enough."""
    needed: set[Place] = set()  # or a room full of table legs would be peeled, ring by ring
    for chain in sorted(chains(roadmap), key=_length, reverse=True):
        if chain[0] == chain[-1]:
            chain = chain[: 1 + int(np.linalg.norm(np.subtract(chain, chain[0]), axis=1).argmax())]
        if len(chain) > 2 and needed.isdisjoint(chain[1:-1]) and (way := _way_beside(roadmap, chain, close)):
            roadmap.remove_nodes_from(chain[1:-1])
            needed.update(way)


def _way_beside(roadmap: Roadmap, chain: list[Place], close: float) -> list[Place]:
    """Another way between the chain's ends that is hardly longer and stays near it, if there is one."""
    length = _length(chain)
    if len(chain) == 3 and length > 1.15 * math.dist(chain[0], chain[-1]):
        return []  # a corner is a place of its own
    rest = nx.restricted_view(roadmap, chain[1:-1], [])
    way = nx.single_source_dijkstra_path(rest, chain[0], length + close, link_length).get(chain[-1])
    if not way:
        return []
    line = np.array(way)
    apart = distance_to_segment(np.array(chain)[:, None], line[:-1], line[1:]).min(axis=1).max()
    return way if apart < close or length + _length(way) < 7.5 * close else []


def _length(chain: list[Place]) -> float:
    return sum(math.dist(a, b) for a, b in pairwise(chain))
