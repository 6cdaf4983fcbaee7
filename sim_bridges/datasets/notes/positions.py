"""Positions that are not [x, y, z] in metres."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from shared.navigation.graph import Graph

# A typical link of a real site is from 0.3 m, for a small robot indoors, to tens of metres on a campus.
_SHORTEST, _LONGEST = 0.05, 75.0
_LONGEST_IN_PIXELS = 25.0
_STOREY_IN_FEET = 8.5, 20.0
_STEEP = 0.7  # metres of rise along one link
_LIFT_RUN = 0.25  # metres across: a link of less goes straight up


def typical_link(graph: Graph) -> float:
    """The median metres across the floor, without lifts. 0 where there is nothing else."""
    run = np.hypot(*_offsets(graph)[:, :2].T)
    return float(np.median(run[run > 0])) if run.any() else 0.0


def about_positions(graph: Graph) -> Iterator[str]:
    if len(graph.viewpoints) > 1 and (note := _one_position(graph) or _units(graph) or _heights(graph)):
        yield note


def _offsets(graph: Graph) -> np.ndarray:
    """[lanes, 3]"""
    lanes = graph.lengths.tocoo()
    return np.asarray(graph.positions[lanes.col] - graph.positions[lanes.row])


def _one_position(graph: Graph) -> str:
    places = Counter(zip(map(tuple, graph.positions.tolist()), graph.floors, strict=True))
    [(((x, y, _), _), count)] = places.most_common(1)
    if 2 * count <= len(graph.viewpoints):
        return ""
    return (
        f"{count:,} of {len(graph.viewpoints):,} waypoints have the same position, ({x:g}, {y:g}), so a walk "
        "among them is always a success; was `position` left at a default?"
    )


def _units(graph: Graph) -> str:
    link, flat = typical_link(graph), graph.positions[:, :2]
    rises = np.diff(np.unique(graph.positions[:, 2]))
    # People type round numbers. Whole numbers with no common step come from a picture.
    is_counted = (flat >= 0).all() and not (flat % 1).any() and np.gcd.reduce(flat.astype(int), None) == 1
    if 0 < link < _SHORTEST:
        unit = "degrees of latitude and longitude, or kilometres"
    elif link >= 1000:
        unit = "millimetres or centimetres"
    elif link >= _LONGEST:
        unit = "centimetres, millimetres, inches or pixels"
    elif link >= _LONGEST_IN_PIXELS and is_counted:
        unit = "pixels or centimetres"
    elif len(rises) and ((rises > _STOREY_IN_FEET[0]) & (rises < _STOREY_IN_FEET[1])).all():
        return f"its storeys are {rises.min():g} m apart; are the positions in feet? Give metres"
    else:
        return ""
    return f"a typical link is {link:.4g} m long; are the positions in {unit}? Give metres"


def _heights(graph: Graph) -> str:
    offsets, heights = _offsets(graph), graph.positions[:, 2]
    run, rise = np.hypot(offsets[:, 0], offsets[:, 1]), abs(offsets[:, 2])
    if not np.ptp(graph.positions[:, 1]) and len(np.unique(heights)) > 2 and np.mean(rise > run) >= 0.5:
        return "y is the same everywhere and most links climb; is y up? Give [x, y, z] with z up"
    climbs = rise[run > _LIFT_RUN] > _STEEP
    levels = np.unique(heights)
    are_angles = any(
        np.allclose(levels / turn, np.round(levels / turn), atol=0.005) for turn in (45, math.pi / 2)
    )
    if not climbs.any() or not (are_angles or (len(levels) > 2 and climbs.mean() > 0.5)):
        return ""
    return (
        f"{climbs.mean():.0%} of its links climb, with z from {heights.min():g} to {heights.max():g} m; "
        "is the third number of `position` a yaw? It is the height, so give [x, y]"
    )
