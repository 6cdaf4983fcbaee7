"""Reads, writes and scores files of results, in the format of the R2R leaderboard."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph, walk_faults
from shared.navigation.metrics import SUCCESS_METRES, score_episode, summarize
from shared.navigation.other_formats import refuse_other_format
from shared.records import Problems, Record, read_records
from shared.storage import write_atomically

MAX_STEPS = 100_000

Pose = tuple[str, float, float]  # viewpoint, heading, elevation


class Scores(NamedTuple):
    metrics: dict[str, float]  # over the episodes that have a trajectory
    missing: list[str]  # ids in the split and not in the file
    extra: list[str]  # ids in the file and not in the split


def write_results(
    path: Path, trajectories: Mapping[str, Sequence[Pose]], confidences: Mapping[str, float] | None = None
) -> None:
    entries = [
        {"instr_id": instr_id, "trajectory": list(poses)}
        | ({"confidence": confidences[instr_id]} if confidences else {})
        for instr_id, poses in trajectories.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(entries, allow_nan=False).encode())


def read_results(path: Path) -> dict[str, list[str]]:
    """Returns each episode's viewpoints. DUET's, NavGPT's and RxR's variants of the format are read too."""
    trajectories: dict[str, list[str]] = {}
    problems = Problems()
    for record in read_records(path, problems):
        try:
            instr_id = _either(record, "instr_id", "instruction_id").as_name()
            if instr_id in trajectories:
                raise record.error(f"duplicate id {instr_id!r}")
            trajectories[instr_id] = _viewpoints(_either(record, "trajectory", "path"))
        except InputError as error:
            refuse_other_format(record, "results", "give each an 'instr_id' and a list as its 'trajectory'")
            problems.append(str(error))
    problems.raise_any()
    return trajectories


def score_results(
    path: Path, episodes: Sequence[Episode], graph_of: Callable[[str], Graph], radius: float = SUCCESS_METRES
) -> Scores:
    if episodes and all(len(episode.path) == 1 for episode in episodes):
        raise InputError(
            "this split gives only where each episode starts, so it cannot be scored: a test split's goals "
            "are withheld for the leaderboard. Score val_seen or val_unseen instead"
        )
    trajectories = read_results(path)
    answered = [episode for episode in episodes if episode.instr_id in trajectories]
    if not answered:
        raise InputError(
            f"{path}: none of its {len(trajectories):,} episodes is among the split's {len(episodes):,}; "
            "is --split the one that was run?"
        )
    graphs = {scan: graph_of(scan) for scan in {episode.scan for episode in answered}}
    Problems(
        f"{path}: episode {episode.instr_id}: {fault}"
        for episode in answered
        for fault in _faults(graphs[episode.scan], episode, trajectories[episode.instr_id])
    ).raise_any()
    known = {episode.instr_id for episode in episodes}
    return Scores(
        summarize(score_episode(graphs[e.scan], e, trajectories[e.instr_id], radius) for e in answered),
        missing=[episode.instr_id for episode in episodes if episode.instr_id not in trajectories],
        extra=[instr_id for instr_id in trajectories if instr_id not in known],
    )


def _faults(graph: Graph, episode: Episode, viewpoints: list[str]) -> list[str]:
    if viewpoints[0] != episode.path[0]:
        return [f"starts at {viewpoints[0]!r}, and the episode starts at {episode.path[0]!r}"]
    return walk_faults(graph, viewpoints)


def _either(record: Record, key: str, other: str) -> Record:
    return record.field(other if record.has(other) and not record.has(key) else key)


def _viewpoints(trajectory: Record) -> list[str]:
    """Returns a trajectory's viewpoints. A step is a pose, a list of those passed, or one viewpoint."""
    steps = [step.items() if isinstance(step.value, list) else [step] for step in trajectory.items()]
    # Ids can be numbers too, so the first step decides: among lists of viewpoints it is the start alone.
    if steps and len(steps[0]) > 1 and _is_number(steps[0][1]):
        for angle in (angle for step in steps for angle in step[1:]):
            angle.as_number()
        steps = [step[:1] for step in steps]
    viewpoints = [viewpoint.as_name() for step in steps for viewpoint in step]
    if not 0 < len(viewpoints) <= MAX_STEPS:
        raise trajectory.error(f"has {len(viewpoints):,} steps, and a trajectory has 1 to {MAX_STEPS:,}")
    return viewpoints


def _is_number(record: Record) -> bool:
    with Problems():
        record.as_number()
        return True
    return False
