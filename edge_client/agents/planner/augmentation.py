"""Recombines a site's demonstrations, or the network would learn that every goal is as far away as theirs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from edge_client.agents.planner.features import sentence_ends
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words

_DETOUR_METRES = 3.0


def recombined(graph: Graph, shown: Sequence[Episode], share: float, random: Random) -> list[Episode]:
    """Returns nearer and farther goals, up to this share of each. They are held out with their sources."""
    split = [
        (episode, " ".join(words[: ends[-1] + 1]), " ".join(words[ends[-1] + 1 :]))
        for episode in random.sample(shown, len(shown))
        for words in [split_words(episode.instruction)]
        if (ends := sentence_ends(words))
    ]
    count = round(share * len(split))
    endings = [
        each for episode, _, last in split[:count] for each in _from_anywhere(graph, episode, last, random)
    ]
    by_start = defaultdict(list)
    for episode, _, _ in split:
        by_start[graph.index[episode.path[0]]].append(episode)
    joined: list[Episode] = []
    for episode, way, _ in split:
        if len(joined) < count:
            goal = graph.index[episode.path[-1]]
            onward = [each for start in (goal, *graph.neighbours[goal]) for each in by_start[start]]
            joined += _carried_on(graph, episode, way, onward)[:1]
    return endings + joined


def _from_anywhere(graph: Graph, episode: Episode, ending: str, random: Random) -> Iterator[Episode]:
    """Yields the last sentence alone, such as "wait by the piano", with its goal from a random start."""
    if path := graph.shortest_path(random.choice(graph.viewpoints), episode.path[-1]):
        yield replace(
            episode, instruction=ending, path=tuple(path), stops=(), heading=random.uniform(0, math.tau)
        )


def _carried_on(graph: Graph, first: Episode, way: str, onward: Sequence[Episode]) -> list[Episode]:
    """Returns its directions joined with another's, wherever the two make one long shortest route."""
    start, middle = first.path[0], first.path[-1]
    return [
        replace(
            first,
            instruction=f"{way} {second.instruction}",
            path=tuple(graph.shortest_path(start, goal)),
            stops=(),
        )
        for second in onward
        for goal in [second.path[-1]]
        for parts in [graph.length((start, middle, second.path[0], goal))]
        if parts < graph.distance(start, goal) + _DETOUR_METRES
    ]
