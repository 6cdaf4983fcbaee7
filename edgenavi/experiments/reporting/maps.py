"""A walk seen from above, on its house's graph, beside the reference path."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edgenavi.experiments.reporting.markup import Element, picture, polyline, tag
from edgenavi.experiments.reporting.walks import Walk

WIDTH, HEIGHT = 330, 240
_MARGIN = 26
_LEAST_METRES = 16.0  # across the picture
_LEAST_ZOOM = 0.55  # the whole floor is shown if that shrinks the paths no further than this
_STOREY_METRES = 1.2  # a viewpoint further than this above or below both paths is on another floor


def walk_map(walk: Walk) -> Element:
    """The house's x points right and its y up."""
    graph = walk.graph
    reference, walked = ([graph.index[v] for v in path] for path in (walk.episode.path, walk.viewpoints))
    on_paths, heights = graph.positions[reference + walked], graph.positions[:, 2]
    lowest, highest = on_paths[:, 2].min() - _STOREY_METRES, on_paths[:, 2].max() + _STOREY_METRES
    is_on_floor = (heights > lowest) & (heights < highest)
    near, whole = _frame(on_paths), _frame(graph.positions[is_on_floor])
    centre, scale = whole if whole[1] >= _LEAST_ZOOM * near[1] else near
    places = (graph.positions[:, :2] - centre) * (scale, -scale) + (WIDTH / 2, HEIGHT / 2)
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
        tag("circle", cx=start_x, cy=start_y, r=6, class_=f"hollow {colour}"),
        tag("circle", cx=end_x, cy=end_y, r=4, class_=f"solid {colour}"),
        _scale_bar(scale),
    )


def _frame(positions: NDArray[np.float64]) -> tuple[NDArray[np.float64], float]:
    """The centre, and the pixels a metre, at which all of them show."""
    low, high = positions[:, :2].min(axis=0), positions[:, :2].max(axis=0)
    room = np.array([WIDTH, HEIGHT]) - 2 * _MARGIN
    return (low + high) / 2, 1 / max(*((high - low) / room), _LEAST_METRES / WIDTH)


def _floor(walk: Walk, places: NDArray[np.float64], is_on_floor: NDArray[np.bool_]) -> Iterator[Element]:
    in_view = is_on_floor & ((places > 0) & (places < (WIDTH, HEIGHT))).all(axis=1)
    spots = [f"{x:.1f} {y:.1f}" for x, y in places.tolist()]
    links = (
        f"M{spots[a]}L{spots[b]}"
        for a in np.flatnonzero(in_view).tolist()
        for b in walk.graph.neighbours[a]
        if is_on_floor[b] and (a < b or not in_view[b] or a not in walk.graph.neighbours[b])
    )
    yield tag("path", d="".join(links), class_="links")
    yield tag("path", d="".join(f"M{spots[a]}h0" for a in np.flatnonzero(in_view)), class_="viewpoints")


def _scale_bar(scale: float) -> Iterator[Element]:
    metres = next((m for m in (2, 5, 10, 20, 50, 100, 200, 500) if m * scale >= 25), 1000)
    right = 10 + metres * scale
    yield polyline([(10, HEIGHT - 10), (right, HEIGHT - 10)], "scale")
    yield tag("text", f"{metres} m", x=right + 5, y=HEIGHT - 6)
