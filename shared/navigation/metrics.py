"""The standard measures of a trajectory, with every distance taken along the graph.

SR, OSR, NE and TL: Anderson et al. 2018, "Vision-and-Language Navigation". SPL: Anderson et al. 2018, "On
Evaluation of Embodied Navigation Agents". CLS: Jain et al. 2019. nDTW and SDTW: Ilharco et al. 2019.

Nearness ignores which way lanes point: a robot one step past its goal on a one-way lane is one step from it.
The shortest way, against which SPL weighs a walk, obeys the lanes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph

SUCCESS_METRES = 3.0
METRICS = ("sr", "spl", "osr", "cls", "ndtw", "sdtw", "ne", "tl")  # the published ones


def check_radius(radius: float) -> float:
    if not 0 < radius < math.inf:
        raise InputError(f"--radius {radius:g}: give the success radius in metres, above 0")
    return radius


def score_episode(
    graph: Graph, episode: Episode, viewpoints: Sequence[str], radius: float = SUCCESS_METRES
) -> dict[str, float]:
    """Returns the measures in percent, and `ne` and `tl` in metres. Turning on the spot is not a step.

    Success is to end within `radius` of the goal, and `exact` at the goal itself. As their papers define
    them, nDTW and CLS measure distances in radii too.
    """
    path = [viewpoint for viewpoint, _ in groupby(viewpoints)]
    walked = np.array([graph.index[viewpoint] for viewpoint in path])
    reference = [graph.index[viewpoint] for viewpoint in episode.path]
    return score_distances(
        (graph.distances_around(point).take(walked).tolist() for point in reference),
        length=graph.length(path),
        reference_length=graph.length(episode.path),
        shortest=graph.distances_to(reference[-1]).item(walked[0]),
        exact=path[-1] == episode.path[-1],
        radius=radius,
    )


def score_distances(
    apart: Iterable[Sequence[float]],
    *,
    length: float,
    reference_length: float,
    shortest: float,
    exact: bool,
    radius: float,
) -> dict[str, float]:
    """Returns the measures in any space.

    `apart` has the metres from each reference point to each walked one.
    """
    costs: list[float] = []
    nearest = []
    for row in apart:
        costs = _align(costs or [0.0] + [math.inf] * len(row), row)
        nearest.append(min(row))
    to_goal = row
    success = 100.0 * (to_goal[-1] < radius)
    ndtw = math.exp(-costs[-1] / (radius * len(nearest)))
    return {
        "sr": success,
        "spl": success * (shortest / length if length > shortest else 1.0),
        "osr": 100.0 * (min(to_goal) < radius),
        "cls": 100.0 * _cls(nearest, length, reference_length, radius),
        "ndtw": 100.0 * ndtw,
        "sdtw": success * ndtw,
        "ne": to_goal[-1],
        "tl": length,
        "exact": 100.0 * exact,
    }


def summarize(scores: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Returns the number of episodes and each measure's mean, which is zero if there are none."""
    rows = list(scores)
    means = {name: math.fsum(row[name] for row in rows) / max(len(rows), 1) for name in (*METRICS, "exact")}
    return {"episodes": len(rows), **means}


def _cls(nearest: Sequence[float], length: float, reference_length: float, radius: float) -> float:
    """Returns how much of the reference was covered, weighted by how well the length fits that coverage."""
    coverage = math.fsum(math.exp(-metres / radius) for metres in nearest) / len(nearest)
    expected = coverage * reference_length
    total = expected + abs(expected - length)
    return coverage * expected / total if total else coverage


def _align(above: Sequence[float], row: Sequence[float]) -> list[float]:
    """Returns the next row of dynamic time warping's costs.

    At these sizes plain lists are faster than numpy.
    """
    costs = [math.inf]
    for metres, diagonal, up in zip(row, above, above[1:], strict=False):
        costs.append(metres + min(diagonal, up, costs[-1]))
    return costs
