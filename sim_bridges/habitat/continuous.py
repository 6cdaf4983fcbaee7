"""Reads R2R-CE episodes (Krantz et al., 2020), which give coordinates, and finds the viewpoints there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words
from shared.records import Problems, Record, read_records
from sim_bridges.camera import USUAL_METRES_UP
from sim_bridges.data.folder import DataFolder
from sim_bridges.habitat.library import Point, from_habitat, heading_of

_MAX_START_OFFSET = 2.0  # metres from the nearest viewpoint
_START_PREFERENCE = 0.5  # metres by which a start that is linked to the next viewpoint may be farther


@dataclass(frozen=True, slots=True)
class ContinuousEpisode(Episode):
    """An episode of R2R-CE. Its `path` holds the viewpoints nearest to its route, which may be unlinked."""

    route: tuple[Point, ...] = ()  # on the floor, from the start to the goal; only the start in a test split


def read_continuous_episodes(
    folder: DataFolder, split: str, scans: Sequence[str] = (), languages: Sequence[str] = ()
) -> list[ContinuousEpisode]:
    """Returns the split's episodes in these scans and languages. Giving none means all of them."""
    file, problems = folder.annotation_file(split), Problems()
    wanted = {folder.graph(scan).scan for scan in scans}
    episodes: dict[str, ContinuousEpisode] = {}
    for record in _records(file, problems):
        with problems:
            scan = PurePosixPath(record.field("scene_id").as_text()).stem
            if wanted and scan not in wanted:
                continue
            episode = _episode(record, folder.graph(scan))
            if episodes.setdefault(episode.instr_id, episode) is not episode:
                raise record.error(f"duplicate id {episode.instr_id!r}")
    Problems(dict.fromkeys(problems)).raise_any()  # A missing graph is reported once, not for each episode.
    return [
        episode
        for episode in episodes.values()
        if not languages or _is_in_languages(episode.language, languages)
    ]


def _records(file: Path, problems: Problems) -> Iterator[Record]:
    for record in read_records(file, problems):
        yield from record.field("episodes").items() if record.has("episodes") else [record]


def _episode(record: Record, graph: Graph) -> ContinuousEpisode:
    instruction = record.field("instruction")
    text = instruction.field("instruction_text").as_text()
    if not split_words(text):
        raise instruction.error("the instruction is empty")
    route = _route(record)
    distances = np.array([_metres_to_viewpoints(graph, point) for point in route])
    if (offset := distances[0].min()) > _MAX_START_OFFSET:
        raise record.error(
            f"starts {offset:.1f} m from the nearest viewpoint; is the graph of {graph.scan} right?"
        )
    x, y, z, w = _numbers(record.field("start_rotation"), 4)
    instr_id = record.field("episode_id").as_name()
    return ContinuousEpisode(
        instr_id=instr_id,
        path_id=record.field("trajectory_id").as_name() if record.has("trajectory_id") else instr_id,
        scan=graph.scan,
        instruction=text,
        path=_viewpoints(graph, distances),
        heading=heading_of((x, y, z, w)),
        language=instruction.field("language").as_text() if instruction.has("language") else "",
        route=route,
    )


def _route(record: Record) -> tuple[Point, ...]:
    between = record.field("reference_path").items()[1:-1] if record.has("reference_path") else []
    goals = (
        [goal.field("position") for goal in record.field("goals").items()[:1]] if record.has("goals") else []
    )
    points = [record.field("start_position"), *(between + goals if goals else [])]
    return tuple((x, y, z) for x, y, z in (_numbers(point, 3) for point in points))


def _metres_to_viewpoints(graph: Graph, floor: Point) -> NDArray[np.float64]:
    offsets = graph.positions - from_habitat(floor) - (0, 0, USUAL_METRES_UP)
    # Cameras stood at many heights, so height is used only to tell storeys apart.
    offsets[:, 2] = np.maximum(abs(offsets[:, 2]) - 0.5, 0)
    return np.asarray(np.linalg.norm(offsets, axis=1))


def _viewpoints(graph: Graph, distances: NDArray[np.float64]) -> tuple[str, ...]:
    """Returns the viewpoint nearest to each point of a route, given [points, viewpoints] metres.

    R2R-CE moved some starts, so the start prefers a viewpoint that is linked to the next one.
    """
    nearest = distances.argmin(1).tolist()
    if len(nearest) > 1:
        start = distances[0].copy()
        start[[nearest[1] in others for others in graph.neighbours]] -= _START_PREFERENCE
        nearest[0] = start.argmin()
    return tuple(graph.viewpoints[number] for number in nearest)


def _numbers(values: Record, count: int) -> list[float]:
    if len(values.as_list()) != count:
        raise values.error(f"expected {count} numbers, found {len(values.value)}")
    return [value.as_number() for value in values.items()]


def _is_in_languages(tag: str, languages: Sequence[str]) -> bool:
    return any(f"{tag or 'en'}-".lower().startswith(f"{language}-".lower()) for language in languages)
