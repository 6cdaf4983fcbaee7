"""A walk seen from above, on its house's graph, beside the reference path."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edgenavi.reporting.markup import Element, picture, polyline, tag
from edgenavi.reporting.walks import Walk

WIDTH, HEIGHT = 330, 240
_MARGIN = 30
_LEAST_METRES = 12.0  # across the picture
_STOREY_METRES = 1.2  # a viewpoint further than this above or below both paths is on another floor


def walk_map(walk: Walk) -> Element:
    """The picture is fitted to the two paths, with the house's x to the right and its y upwards."""
    graph = walk.graph
    reference, walked = ([graph.index[v] for v in path] for path in (walk.episode.path, walk.viewpoints))
    low, high = (extreme(graph.positions[reference + walked], axis=0) for extreme in (np.min, np.max))
    room = np.array([WIDTH, HEIGHT]) - 2 * _MARGIN
    scale = 1 / max(*((high - low)[:2] / room), _LEAST_METRES / WIDTH)  # pixels a metre
    places = (graph.positions - (low + high) / 2)[:, :2] * (scale, -scale) + (WIDTH / 2, HEIGHT / 2)
    heights = graph.positions[:, 2]
    is_on_floor = (heights > low[2] - _STOREY_METRES) & (heights < high[2] + _STOREY_METRES)
    (start_x, start_y), (goal_x, goal_y), (end_x, end_y) = places[[walked[0], reference[-1], walked[-1]]]
    colour = "blue" if walk.succeeded else "red"
    return picture(
        WIDTH,
        HEIGHT,
        f"The walk of episode {walk.episode.instr_id}",
        _floor(walk, places, is_on_floor),
        polyline(places[reference].tolist(), "reference"),
        tag("circle", cx=goal_x, cy=goal_y, r=9, class_="goal"),
        polyline(places[walked].tolist(), f"line {colour}"),
        tag("circle", cx=start_x, cy=start_y, r=4.5, class_=f"hollow {colour}"),
        tag("circle", cx=end_x, cy=end_y, r=4.5, class_=f"solid {colour}"),
        _scale_bar(scale),
    )


def _floor(walk: Walk, places: NDArray[np.float64], is_on_floor: NDArray[np.bool_]) -> Iterator[Element]:
    in_view = is_on_floor & ((places > 0) & (places < (WIDTH, HEIGHT))).all(axis=1)
    spots = [f"{x:.1f} {y:.1f}" for x, y in places.tolist()]
    links = (
        f"M{spots[a]}L{spots[b]}"
        for a in np.flatnonzero(in_view).tolist()
        for b in walk.graph.neighbours[a]
        if is_on_floor[b] and (a < b or not in_view[b])
    )
    yield tag("path", d="".join(links), class_="links")
    yield tag("path", d="".join(f"M{spots[a]}h0" for a in np.flatnonzero(in_view)), class_="viewpoints")


def _scale_bar(scale: float) -> Iterator[Element]:
    metres = next((m for m in (2, 5, 10, 20, 50, 100, 200, 500) if m * scale >= 25), 1000)
    right = 10 + metres * scale
    yield polyline([(10, HEIGHT - 10), (right, HEIGHT - 10)], "scale")
    yield tag("text", f"{metres} m", x=right + 5, y=HEIGHT - 6)
