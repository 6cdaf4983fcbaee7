"""Writes generated houses as an ordinary data folder, in R2R's formats."""

import json
import math
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path
from random import Random

from shared.navigation.graph import Graph
from shared.seeds import stable_hash
from shared.storage import write_atomically
from sim_bridges.generated.language import describe_views, draw_style
from sim_bridges.generated.layout import CAMERA_HEIGHT, FloorPlan, draw_plan

INSTRUCTIONS_PER_PATH = 3
_DOORS_ON_A_PATH = (2, 3)


def write_houses(folder: Path, *, houses: int, unseen: int, paths: int, seed: int) -> None:
    """Writes `houses` houses for training and val_seen, and `unseen` more for val_unseen.

    Each of the first has `paths` training paths, and a quarter as many in val_seen. House n has the floor
    plan `draw_plan(seed, n)`.
    """
    plans = [draw_plan(seed, number) for number in range(houses + unseen)]
    splits: dict[str, list[dict[str, object]]] = {"train": [], "val_seen": [], "val_unseen": []}
    path_ids = count(1)
    for number, plan in enumerate(plans):
        _write(folder / "connectivity" / f"{plan.scan}_connectivity.json", _connectivity(plan.graph()))
        _write(folder / "captions" / f"{plan.scan}.json", describe_views(plan))
        for split, record in _annotate(plan, number, seed, paths, seen=number < houses):
            splits[split].append({"path_id": next(path_ids), **record})
    for split, records in splits.items():
        if records:
            _write(folder / f"R2R_{split}.json", records)
    write_atomically(folder / "connectivity/scans.txt", "".join(f"{plan.scan}\n" for plan in plans).encode())


def _annotate(
    plan: FloorPlan, number: int, seed: int, paths: int, seen: bool
) -> Iterator[tuple[str, dict[str, object]]]:
    random = Random(stable_hash(seed, "annotations", number))
    style = draw_style(random, plan, number)
    graph, viewpoints = plan.graph(), plan.viewpoints()
    routes = _routes(plan, graph)
    random.shuffle(routes)
    # A small house has few routes, so they are repeated from other headings. val_seen shares none with train.
    held_out = len(routes) // 5
    shares = (
        {"train": (routes[held_out:], paths), "val_seen": (routes[:held_out], math.ceil(paths / 4))}
        if seen
        else {"val_unseen": (routes, math.ceil(paths / 2))}
    )
    for split, (pool, wanted) in shares.items():
        for route in islice(cycle(pool), wanted):
            path, heading = [viewpoints[step] for step in route], random.randrange(4) * math.tau / 4
            ids = [viewpoint.id for viewpoint in path]
            record = {
                "scan": plan.scan,
                "path": ids,
                "heading": round(heading, 4),
                "distance": round(graph.length(ids), 2),
                "instructions": [
                    style.instruction(random, plan, path, heading) for _ in range(INSTRUCTIONS_PER_PATH)
                ],
            }
            yield split, record


def _routes(plan: FloorPlan, graph: Graph) -> list[list[int]]:
    """Returns shortest paths from the middle of a room to the middle of another, or to a landmark there."""
    goals = [number for number, viewpoint in enumerate(plan.viewpoints()) if len(viewpoint.rooms) == 1]
    routes = [_shortest_path(graph, start, goal) for start in range(len(plan.rooms)) for goal in goals]
    return [route for route in routes if (len(route) - 1) // 2 in _DOORS_ON_A_PATH]


def _shortest_path(graph: Graph, start: int, goal: int) -> list[int]:
    route = [start]
    while (here := route[-1]) != goal:
        # Rounded, so that ties break the same way on every machine.
        by_way_of = (graph.distances_from(here) + graph.distances_to(goal)).round(6)
        route.append(min(graph.neighbours[here], key=by_way_of.item))
    return route


def _connectivity(graph: Graph) -> list[dict[str, object]]:
    records: list[dict[str, object]] = []
    for viewpoint, (x, y, z), neighbours in zip(
        graph.viewpoints, graph.positions.tolist(), graph.neighbours, strict=True
    ):
        linked = [other in neighbours for other in range(len(graph.viewpoints))]
        records.append(
            {
                "image_id": viewpoint,
                "pose": [1, 0, 0, x, 0, 0, 1, y, 0, -1, 0, z, 0, 0, 0, 1],
                "included": True,
                "visible": linked,
                "unobstructed": linked,
                "height": CAMERA_HEIGHT,
            }
        )
    return records


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, json.dumps(value).encode())
