"""Episodes made ready for rollouts, and their batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_client.senses import read_instruction
from shared.navigation.episode import Episode
from shared.settings.schema import Settings
from sim_bridges.house import House
from sim_bridges.teacher import Route

_BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True, slots=True)
class Lesson:
    episode: Episode
    text: NDArray[np.int64]  # [2, words]
    route: Route


def prepare_lessons(
    episodes: Sequence[Episode], houses: Mapping[str, House], settings: Settings
) -> list[Lesson]:
    paths = {(episode.scan, episode.path): episode for episode in episodes}
    routes = {path: Route.of(houses[episode.scan].graph, episode) for path, episode in paths.items()}
    return [Lesson(e, read_instruction(e.instruction, settings), routes[e.scan, e.path]) for e in episodes]


def epoch(lessons: Sequence[Lesson], size: int, random: np.random.Generator) -> Iterator[list[Lesson]]:
    """Every lesson once, in batches of nearly equal size whose instructions are of like length."""
    batches = np.array_split(random.permutation(len(lessons)), -(-len(lessons) // size))
    lengths = np.array([lesson.text.shape[1] for lesson in lessons])
    for start in range(0, len(batches), _BATCHES_SORTED_TOGETHER):
        group = batches[start : start + _BATCHES_SORTED_TOGETHER]
        pool = np.concatenate(group)
        by_length = np.array_split(pool[np.argsort(lengths[pool], kind="stable")], len(group))
        for number in random.permutation(len(group)):
            yield [lessons[place] for place in by_length[number]]


def sample(lessons: Sequence[Lesson], size: int, random: np.random.Generator) -> list[Lesson]:
    return [lessons[place] for place in random.permutation(len(lessons))[:size]]
