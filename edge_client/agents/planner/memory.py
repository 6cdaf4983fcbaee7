"""Finds the demonstration of an instruction that was given before."""

from collections import defaultdict
from collections.abc import Sequence
from math import cos

from edge_client.agents.planner.language.clauses import gives_directions
from edge_client.agents.planner.language.english import MARKS
from edge_client.agents.planner.language.words import normal_words
from shared.navigation.episode import Episode

_SAME_HEADING = 0.5  # as a cosine


class Memory:
    """A site's demonstrations by their wording. `current` has those that no newer one supersedes."""

    def __init__(self, demonstrations: Sequence[Episode]) -> None:
        self.demonstrations = demonstrations
        self._by_wording: dict[tuple[str, ...], list[Episode]] = defaultdict(list)
        wordings = [wording(episode.instruction) for episode in demonstrations]
        for words, episode in zip(wordings, demonstrations, strict=True):
            self._by_wording[words].append(episode)
        self.current = [
            episode
            for words, episode in zip(wordings, demonstrations, strict=True)
            if len(self._by_wording[words]) == 1 or self._is_current(episode, gives_directions(words))
        ]

    def recall(self, instruction: str, start: str, heading: float, is_relative: bool) -> Episode | None:
        """Returns the newest demonstration of these words. Relative directions hold only from their start."""
        alike = self._by_wording.get(wording(instruction), [])
        if is_relative:
            alike = [e for e in alike if e.path[0] == start and cos(e.heading - heading) > _SAME_HEADING]
        return alike[-1] if alike else None

    def _is_current(self, episode: Episode, is_relative: bool) -> bool:
        newest = self.recall(episode.instruction, episode.path[0], episode.heading, is_relative) or episode
        return newest.path[-1] == episode.path[-1] or is_round_trip(newest)


def wording(instruction: str) -> tuple[str, ...]:
    return tuple(word for word in normal_words(instruction) if word not in MARKS)


def halts_of(episode: Episode) -> tuple[str, ...]:
    """Returns where the episode halts before its goal."""
    return episode.implied_stops[:-1]


def is_round_trip(episode: Episode) -> bool:
    return len(episode.path) > 1 and episode.path[0] == episode.path[-1]
