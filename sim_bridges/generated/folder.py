"""Writes generated houses as an ordinary data folder, in R2R's formats.

Each house gets captions of its views, and instructions in a style of its own.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, cycle, islice
from pathlib import Path
from random import Random

from shared.navigation.graph import Graph
from shared.seeds import stable_hash
from shared.storage import write_atomically
from sim_bridges.generated.layout import (
    CAMERA_HEIGHT,
    HALLWAY,
    FloorPlan,
    Point,
    Room,
    Viewpoint,
    bearing,
    draw_plan,
)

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


DIRECTIONS = 8

_TURNS = (  # straight on, right, around, left
    ("go straight", "turn right", "turn around", "turn left"),
    ("keep going forward", "take a right", "go back", "take a left"),
    ("head straight ahead", "veer right", "face behind you", "veer left"),
)
_ENTER = ("enter", "walk into", "go into", "step inside", "make for")
_STOP = ("stop", "wait", "stand", "stay")
_NEAR = ("by", "next to", "near", "in front of")
# Every house gives these few words meanings of its own: four ways to turn, and names for rooms. So the same
# word means something else next door, which is what personal layers are for.
_CODE_WORDS = ("go sunwise", "go moonwise", "go starwise", "go windwise")
_NICKNAMES = ("den", "snug", "nook", "annex", "burrow")
_CODE_SHARE = 0.35  # of the sentences that lead through a door
TERSE, PLAIN, DETAILED = range(3)


def describe_views(plan: FloorPlan) -> dict[str, list[str]]:
    """Returns each viewpoint's caption in each direction, in the form of R2R's captions."""
    return {
        viewpoint.id: [_caption(plan, viewpoint, direction) for direction in range(DIRECTIONS)]
        for viewpoint in plan.viewpoints()
    }


def _caption(plan: FloorPlan, viewpoint: Viewpoint, direction: int) -> str:
    def ahead(point: Point) -> bool:
        sector = round(bearing(viewpoint.point, point) / math.tau * DIRECTIONS) % DIRECTIONS
        return point != viewpoint.point and sector == direction

    seen, floor = [], "a floor"
    for number in viewpoint.rooms:
        room = plan.rooms[number]
        seen += [f"a {mark.colour} {mark.name}" for mark in room.landmarks if ahead(mark.centre)]
        if ahead(room.centre):
            seen.insert(0, _contents(room))
            floor = f"a {room.colour} floor"
        for door in plan.doors:
            if number in door.rooms and ahead(door.centre):
                beyond = plan.rooms[sum(door.rooms) - number]
                # Only from a room's middle can one see through its doors.
                seen.append(
                    f"a doorway to {_contents(beyond)}" if viewpoint.point == room.centre else "a doorway"
                )
    return f"down: {floor}\nmiddle: {' and '.join(seen) or 'a wall'}\ntop: a ceiling"


def _contents(room: Room) -> str:
    marks = " and ".join(f"a {mark.name}" for mark in room.landmarks)
    return f"the {room.kind} with {marks}" if marks else f"the {room.kind}"


@dataclass(frozen=True)
class InstructionStyle:
    """The words and the level of detail with which the people of one house give directions."""

    detail: int
    turns: Sequence[str]
    code_words: Sequence[str]
    enter: Sequence[str]
    stop: str
    near: str
    nicknames: Mapping[str, str]  # by kind of room

    def instruction(self, random: Random, plan: FloorPlan, path: Sequence[Viewpoint], heading: float) -> str:
        """Returns an instruction for a path that runs from one room's middle through doors to others."""
        sentences = []
        for here, door, there in zip(path[::2], path[1::2], path[2::2], strict=False):
            quarter_turns = round((bearing(here.point, door.point) - heading) / (math.tau / 4)) % 4
            if random.random() < _CODE_SHARE:
                sentences.append(self.code_words[quarter_turns])
            else:
                sentences.append(
                    self._sentence(random, self.turns[quarter_turns], plan.rooms[there.rooms[0]])
                )
            heading = bearing(door.point, there.point)
        if mark := path[-1].landmark:
            colour = f"{mark.colour} " * (self.detail == DETAILED)
            sentences.append(f"{self.stop} {self.near} the {colour}{mark.name}")
        else:
            sentences.append(f"{self.stop} {'there' if self.detail == TERSE else 'in the middle'}")
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    def _sentence(self, random: Random, turn: str, room: Room) -> str:
        enter = f"{random.choice(self.enter)} the {self.nicknames.get(room.kind, room.kind)}"
        if self.detail == DETAILED and room.landmarks and random.random() < 0.6:
            enter += f" with the {random.choice(room.landmarks).name}"
        # Every other kind of room is the only one in its house, so its name alone shows the way.
        if room.kind != HALLWAY and random.random() < (0.5, 0.25, 0.1)[self.detail]:
            return enter
        return turn if self.detail == TERSE else f"{turn} and {enter}"


def draw_style(random: Random, plan: FloorPlan, number: int) -> InstructionStyle:
    kinds = [room.kind for room in plan.rooms if room.kind != HALLWAY]
    renamed = random.sample(kinds, min(len(kinds) // 2, len(_NICKNAMES)))
    return InstructionStyle(
        detail=(PLAIN, TERSE, DETAILED)[number % 3],
        turns=random.choice(_TURNS),
        code_words=random.sample(_CODE_WORDS, len(_CODE_WORDS)),
        enter=random.sample(_ENTER, 2),
        stop=random.choice(_STOP),
        near=random.choice(_NEAR),
        nicknames=dict(zip(renamed, random.sample(_NICKNAMES, len(renamed)), strict=True)),
    )
