"""The planner's training examples: routes for the scorer, and labelled sentences for the reader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from random import Random
from typing import NamedTuple

import numpy as np

from edge_client.agents.planner.augmentation import recombined
from edge_client.agents.planner.features import (
    Instruction,
    Tree,
    sentence_ends,
)
from edge_client.agents.planner.lessons import labels_of
from edge_client.agents.planner.reader.labels import Labelled
from edge_client.agents.planner.scoring import SiteIndex
from shared.navigation.episode import Episode
from shared.weights import Floats

_ASTRAY_METRES = 3.0  # a path that keeps this near to the shortest one is a single leg
_MOST_BENDS = 4
_CUTTINGS = 3
_MOST_STEPS = 48  # of a leg's path that are in its tree, beside its goal
_READ_WHERE_DIRECTED = 10  # demonstrations, which are much alike to the reader


class TaughtLeg(NamedTuple):
    """A nearly shortest part of an episode's path, with the routes that it competes against."""

    site: SiteIndex
    tree: Tree
    goal: int  # a node
    metres: Floats  # from each node to the goal
    stands_for: Floats | float = 1.0  # how many routes each node represents, where they are a sample


class Cutting(NamedTuple):
    """One guess at where an instruction's legs begin."""

    cuts: tuple[int, ...]  # the full stops that end a leg
    parts: list[Instruction]


@dataclass(frozen=True)
class Example:
    episode: Episode
    legs: list[TaughtLeg]
    whole: Instruction
    sentence_ends: list[int]
    cuttings: list[Cutting]
    is_english: bool  # so that its mirror image can be put in words


def prepare(index: SiteIndex, episodes: Sequence[Episode], horizon: int) -> Iterator[Example]:
    made: dict[tuple[object, ...], TaughtLeg] = {}  # instructions of one path share its trees
    bends: dict[tuple[str, ...], list[int]] = {}
    for episode in episodes:
        words = index.words(episode.instruction)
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
        cuttings = [
            Cutting(cuts, [index.read(words[a + 1 : b + 1]) for a, b in pairwise((-1, *cuts, len(words)))])
            for cuts in _likely_cuts(ends, [turn / (len(path) - 1) * len(words) for turn in turns])
        ]
        is_english = not {"the", "left", "right"}.isdisjoint(words) and episode.instruction.isascii()
        yield Example(episode, legs, whole, ends, cuttings if turns else [Cutting((), [whole])], is_english)


def _bends(index: SiteIndex, path: Sequence[int], first: int, last: int) -> list[int]:
    """Returns where to cut a path into nearly shortest ones: at its widest detour, recursively."""
    graph, part = index.graph, path[first : last + 1]
    detours = graph.distances_from(part[0])[part] + graph.distances_to(part[-1])[part]
    if detours.max() - detours[0] <= _ASTRAY_METRES:
        return []
    bend = first + int(detours.argmax())
    return [*_bends(index, path, first, bend), bend, *_bends(index, path, bend, last)]


def _likely_cuts(ends: Sequence[int], expected: Sequence[float]) -> list[tuple[int, ...]]:
    """Returns the likeliest full stops to end legs, given that words are spread evenly over a path."""
    if not expected:
        return []
    near = [sorted(ends, key=lambda end: abs(end - place))[: _CUTTINGS + 1] for place in expected]
    rising = [cuts for cuts in product(*near) if all(a < b for a, b in pairwise(cuts))]
    rising.sort(key=lambda cuts: sum((cut - place) ** 2 for cut, place in zip(cuts, expected, strict=True)))
    return rising[:_CUTTINGS] or [tuple(ends[: len(expected)])]


def _leg(
    index: SiteIndex, start: int, heading: float, goal: int, horizon: int, keys: Sequence[str]
) -> TaughtLeg:
    ways = index.graph.ways_from(start)
    tree = index.tree(ways, heading, horizon, keys, [*ways.path_to(goal)[:_MOST_STEPS], goal])
    metres = index.graph.distances_around(goal)[tree.waypoints].astype(np.float32)
    return TaughtLeg(index, tree, int(np.flatnonzero(tree.waypoints == goal)[0]), metres)


def _heading(index: SiteIndex, start: int, end: int) -> float:
    dx, dy, _ = index.graph.positions[end] - index.graph.positions[start]
    return float(np.arctan2(dx, dy))


class ReaderExample(NamedTuple):
    episode: Episode
    labelled: Labelled


def scorer_examples(index: SiteIndex, random: Random) -> list[Example]:
    options, teaching = index.settings.options, index.teaching
    shown = [each for each in teaching.current if each.intent == "go" and len(each.stops) == 1]
    if teaching.is_directed:
        shown += recombined(index.graph, shown, options.recombined_share, random)
    else:
        shown = [each for each in shown if each.implied_stops == each.stops]
    return list(prepare(index, shown, 3 * options.training_routes))


def reader_examples(index: SiteIndex, random: Random) -> list[ReaderExample]:
    teaching, shown = index.teaching, index.teaching.current
    if teaching.is_directed:
        shown = random.sample(shown, min(len(shown), _READ_WHERE_DIRECTED))
    return [
        ReaderExample(episode, Labelled(reading.sentence, labels))
        for episode in shown
        for reading in [teaching.read(episode.instruction)]
        if (labels := labels_of(episode, reading, teaching, index.graph))
    ]
