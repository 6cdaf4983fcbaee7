"""The section of a page that picks some trajectories of a run, and draws each on a map of its house."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgenavi.experiments.reporting.markup import (
    Element,
    counted,
    legend,
    note,
    picture,
    polyline,
    section,
    tag,
)
from edgenavi.experiments.simulation.summary import Summary, results_file
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph, walk_faults
from shared.navigation.metrics import score_episode
from shared.navigation.results import read_results
from shared.seeds import stable_hash
from sim_bridges.data.folder import DataFolder

log = logging.getLogger(__name__)

WIDTH, HEIGHT = 330, 240
_MARGIN = 26
_LEAST_METRES = 16.0  # across the picture
_LEAST_ZOOM = 0.55  # the whole floor is shown if that shrinks the paths no further than this
_STOREY_METRES = 1.2  # a viewpoint further than this above or below both paths is on another floor
_SHOWN = 3  # successes, and as many failures, for each split
_LEGEND = {
    "reference path": "band",
    "goal": "ring",
    "start": "open blue",
    "stop, a success": "dot blue",
    "stop, a failure": "dot red",
}


class Walk(NamedTuple):
    """The trajectory of one episode, with its scores."""

    episode: Episode
    graph: Graph
    viewpoints: list[str]
    scores: dict[str, float]

    @property
    def succeeded(self) -> bool:
        return self.scores["sr"] > 0


def trajectory_section(run: Path, summary: Summary, models: Mapping[str, str], data: Path | None) -> Element:
    """Returns the section that shows trajectories of the model which `models` names for each split.

    It is an error if `data` does not fit the run. Without `data`, the run's own folder of data is used, and
    if that is gone or has changed, the section only says so.
    """
    files = {split: results_file(run, model, split) for split, model in models.items()}
    if not any(file.exists() for file in files.values()):
        return missing_trajectories(f"{run / 'results'} does not hold them")
    try:
        folder = DataFolder(data, fill_paths=True) if data else _find_data(run, summary)
        radius = summary.settings.success_radius
        walks = {s: _pick_walks(file, folder, s, radius) for s, file in files.items() if file.exists()}
    except InputError as error:
        if data:
            raise
        return missing_trajectories(f"{error}; name the data with --data")
    groups = (
        [tag("h3", f"{split}, {models[split]} model"), tag("div", map(_card, each), class_="walks")]
        for split, each in walks.items()
        if each
    )
    return section(
        "Trajectories",
        note(
            f"Up to {_SHOWN} successes and {_SHOWN} failures of {summary.settings.method}, seed "
            f"{summary.settings.seed}, drawn at random and spread over houses. Other floors are not shown."
        ),
        legend(_LEGEND),
        groups,
    )


def missing_trajectories(reason: str) -> Element:
    log.warning("The page has no trajectories: %s", reason)
    return section("Trajectories", note(f"None are shown: {reason}."))


def _find_data(run: Path, summary: Summary) -> DataFolder:
    """Returns the data from where the run read it, or else from inside the run, where a demo keeps it."""
    for path in (Path(summary.data), run / "data"):
        if path.is_dir():
            return DataFolder(path, fill_paths=True)
    raise InputError(f"the data folder is no longer at {summary.data}")


def _pick_walks(results: Path, folder: DataFolder, split: str, radius: float) -> list[Walk]:
    """Returns some successes and then some failures, chosen by a hash and spread over the houses."""
    trajectories = read_results(results)
    episodes = {episode.instr_id: episode for episode in folder.episodes(split)} if trajectories else {}
    graphs = {scan: folder.graph(scan) for scan in {episode.scan for episode in episodes.values()}}
    walks = []
    for instr_id in sorted(trajectories, key=stable_hash):
        episode, path = episodes.get(instr_id), trajectories[instr_id]
        if episode is None or path[0] != episode.path[0] or walk_faults(graphs[episode.scan], path):
            raise InputError(
                f"{folder.path}: is not the data of this run: its {split} does not fit "
                f"episode {instr_id} of {results}"
            )
        graph = graphs[episode.scan]
        walks.append(Walk(episode, graph, path, score_episode(graph, episode, path, radius)))
    by_outcome = ([walk for walk in walks if walk.succeeded is wanted] for wanted in (True, False))
    return [walk for each in by_outcome for walk in _alternate_houses(each)[:_SHOWN]]


def _alternate_houses(walks: list[Walk]) -> list[Walk]:
    """Returns the walks in an order that has every house's first before any house's second."""
    seen = Counter[str]()

    def rank(walk: Walk) -> int:
        seen[walk.episode.scan] += 1
        return seen[walk.episode.scan]

    return sorted(walks, key=rank)


def _card(walk: Walk) -> Element:
    episode, scores = walk.episode, walk.scores
    outcome = tag("b", "Success", class_="blue") if walk.succeeded else tag("b", "Failure", class_="red")
    steps = counted(len(walk.viewpoints) - 1, "step")
    language = {"lang": episode.language} if episode.language else {}
    return tag(
        "figure",
        walk_map(walk),
        tag(
            "figcaption",
            tag("p", outcome, f" {scores['ne']:.1f} m from the goal after {steps}"),
            tag("blockquote", episode.instruction, dir="auto", **language),
            note(f"{episode.scan}, episode {episode.instr_id}, nDTW {scores['ndtw']:.0f}"),
        ),
    )


def walk_map(walk: Walk) -> Element:
    """Returns a picture of the walk and its reference path from above, with x to the right and y up."""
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
    """Returns the centre and the scale, in pixels a metre, at which all the positions are in view."""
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
