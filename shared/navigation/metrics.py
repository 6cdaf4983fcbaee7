"""The standard measures of a trajectory, with every distance taken along the graph.

SR, OSR, NE and TL: Anderson et al. 2018, "Vision-and-Language Navigation". SPL: Anderson et al. 2018, "On
Evaluation of Embodied Navigation Agents". CLS: Jain et al. 2019. nDTW and SDTW: Ilharco et al. 2019.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, pairwise

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph

SUCCESS_METRES = 3.0
METRICS = ("sr", "spl", "osr", "cls", "ndtw", "sdtw", "ne", "tl")


def score_episode(graph: Graph, episode: Episode, viewpoints: Sequence[str]) -> dict[str, float]:
    """Percentages, and `ne` and `tl` in metres. Turning on the spot does not count as a step."""
    walked = [graph.index[viewpoint] for viewpoint, _ in groupby(viewpoints)]
    reference = [graph.index[viewpoint] for viewpoint in episode.path]
    distances = graph.distances
    return score_distances(
        distances.take(reference, 0).take(walked, 1).tolist(),
        length=math.fsum(distances.item(a, b) for a, b in pairwise(walked)),
        reference_length=math.fsum(distances.item(a, b) for a, b in pairwise(reference)),
    )


def score_distances(
    apart: Sequence[Sequence[float]], length: float, reference_length: float
) -> dict[str, float]:
    """The same for any space: `apart[i][j]` is the metres from reference point i to walked point j."""
    to_goal = apart[-1]
    success = 100.0 * (to_goal[-1] < SUCCESS_METRES)
    shortest = to_goal[0]
    ndtw = math.exp(-_dtw(apart) / (SUCCESS_METRES * len(apart)))
    return {
        "sr": success,
        "spl": success * (shortest / length if length > shortest else 1.0),
        "osr": 100.0 * (min(to_goal) < SUCCESS_METRES),
        "cls": 100.0 * _cls(apart, length, reference_length),
        "ndtw": 100.0 * ndtw,
        "sdtw": success * ndtw,
        "ne": to_goal[-1],
        "tl": length,
    }


def summarize(scores: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The number of episodes, then each measure's mean; zeros when there are no episodes."""
    rows = list(scores)
    means = {name: math.fsum(row[name] for row in rows) / max(len(rows), 1) for name in METRICS}
    return {"episodes": len(rows), **means}


def _cls(apart: Sequence[Sequence[float]], length: float, reference_length: float) -> float:
    """How much of the reference was covered, weighted by how well the length fits that coverage."""
    coverage = math.fsum(math.exp(-min(row) / SUCCESS_METRES) for row in apart) / len(apart)
    expected = coverage * reference_length
    total = expected + abs(expected - length)
    return coverage * expected / total if total else coverage


def _dtw(apart: Sequence[Sequence[float]]) -> float:
    """The cost of the cheapest alignment in order. At these sizes plain lists are faster than numpy."""
    above = [0.0] + [math.inf] * len(apart[0])
    for row in apart:
        costs = [math.inf]
        for metres, diagonal, up in zip(row, above, above[1:], strict=False):
            costs.append(metres + min(diagonal, up, costs[-1]))
        above = costs
    return above[-1]
