"""How much a claim of episodes may weigh."""

from collections.abc import Sequence
from statistics import median_low

from shared.settings.schema import FederationSettings

SMALLEST_COHORT = 3  # Of two robots, neither is the majority.
MAX_WEIGHT = 1.5  # times the median


def weight_cap(episodes: Sequence[int], settings: FederationSettings) -> int:
    """Robots that make up at most half of the cohort cannot raise it above what an honest one allows."""
    if len(episodes) < SMALLEST_COHORT:
        return settings.max_episodes
    return min(int(MAX_WEIGHT * median_low(episodes)), settings.max_episodes)


def capped_weights(episodes: Sequence[int], settings: FederationSettings) -> list[int]:
    cap = weight_cap(episodes, settings)
    return [min(claimed, cap) for claimed in episodes]
