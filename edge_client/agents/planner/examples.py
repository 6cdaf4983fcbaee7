"""Episodes made ready for training: their legs, each leg's tree of routes, and its share of the words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from edge_client.agents.planner.instructions import Instruction, sentence_ends
from edge_client.agents.planner.routes import Tree
from edge_client.agents.planner.site_index import SiteIndex
from shared.navigation.episode import Episode
from shared.navigation.words import split_words
from shared.weights import Floats

_ASTRAY_METRES = 3.0  # a path that keeps this near to the shortest one is a single leg
_MOST_BENDS = 4
_READINGS = 3
_MOST_STEPS = 48  # of a leg's path that are in its tree, beside its goal


class Leg(NamedTuple):
    site: SiteIndex
    tree: Tree
    goal: int  # a node
    metres: Floats  # from each node to the goal
    stands_for: Floats | float = 1.0  # how many routes each node represents, where they are a sample


class Reading(NamedTuple):
    """One guess at where an instruction's legs begin."""

    cuts: tuple[int, ...]  # the full stops that end a leg
    parts: list[Instruction]


@dataclass(frozen=True)
class Example:
    episode: Episode
    legs: list[Leg]
    whole: Instruction
    sentence_ends: list[int]
    readings: list[Reading]
    is_english: bool  # so that its mirror image can be put in words


def prepare(index: SiteIndex, episodes: Sequence[Episode], horizon: int) -> Iterator[Example]:
    made: dict[tuple[object, ...], Leg] = {}  # instructions of one path share its trees
    bends: dict[tuple[str, ...], list[int]] = {}
    for episode in episodes:
        if not (words := split_words(episode.instruction)):
            continue
        whole, path = index.read(words), [index.graph.index[viewpoint] for viewpoint in episode.path]
        ends = sentence_ends(words[: len(whole.tokens)])
        if episode.path not in bends:
            bends[episode.path] = _bends(index, path, 0, len(path) - 1)
        turns = bends[episode.path] if len(bends[episode.path]) <= min(len(ends), _MOST_BENDS) else []
        legs = []
        for first, last in pairwise([0, *turns, len(path) - 1]):
            heading = _heading(index, path[first - 1], path[first]) if first else episode.heading
            if (key := (path[first], heading, path[last])) not in made:
                made[key] = _leg(index, *key, horizon, whole.keys)
            legs.append(made[key])
        readings = [
            Reading(cuts, [index.read(words[a + 1 : b + 1]) for a, b in pairwise((-1, *cuts, len(words)))])
            for cuts in _likely_cuts(ends, [turn / (len(path) - 1) * len(words) for turn in turns])
        ]
        is_english = not {"the", "left", "right"}.isdisjoint(words) and episode.instruction.isascii()
        yield Example(episode, legs, whole, ends, readings if turns else [Reading((), [whole])], is_english)


def _bends(index: SiteIndex, path: Sequence[int], first: int, last: int) -> list[int]:
    """Where to cut a path into nearly shortest ones: at its widest detour, and so on within the parts."""
    graph, part = index.graph, path[first : last + 1]
    detours = graph.distances_from(part[0])[part] + graph.distances_to(part[-1])[part]
    if detours.max() - detours[0] <= _ASTRAY_METRES:
        return []
    bend = first + int(detours.argmax())
    return [*_bends(index, path, first, bend), bend, *_bends(index, path, bend, last)]


def _likely_cuts(ends: Sequence[int], expected: Sequence[float]) -> list[tuple[int, ...]]:
    """Words are spread about evenly over a path, so a leg ends at a full stop near its share of them."""
    if not expected:
        return []
    near = [sorted(ends, key=lambda end: abs(end - place))[: _READINGS + 1] for place in expected]
    rising = [cuts for cuts in product(*near) if all(a < b for a, b in pairwise(cuts))]
    rising.sort(key=lambda cuts: sum((cut - place) ** 2 for cut, place in zip(cuts, expected, strict=True)))
    return rising[:_READINGS] or [tuple(ends[: len(expected)])]


def _leg(index: SiteIndex, start: int, heading: float, goal: int, horizon: int, keys: Sequence[str]) -> Leg:
    ways = index.graph.ways_from(start)
    tree = index.tree(ways, heading, horizon, keys, [*ways.path_to(goal)[:_MOST_STEPS], goal])
    metres = index.graph.distances_around(goal)[tree.waypoints].astype(np.float32)
    return Leg(index, tree, int(np.flatnonzero(tree.waypoints == goal)[0]), metres)


def _heading(index: SiteIndex, start: int, end: int) -> float:
    dx, dy, _ = index.graph.positions[end] - index.graph.positions[start]
    return float(np.arctan2(dx, dy))
