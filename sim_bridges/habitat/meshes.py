"""Builds a generated house out of boxes."""

from collections.abc import Iterator
from pathlib import Path

from sim_bridges.generated.plan import CEILING_HEIGHT, DOOR_WIDTH, LANDMARK_WIDTH, Plan, Point, Room
from sim_bridges.habitat.glb import Box, Triple, write_glb

_THICKNESS = 0.05  # of a room's own half of a wall
_DOOR_HEIGHT = 2.1
_COLOURS = {
    "black": "000000",
    "blue": "0000ff",
    "brown": "a52a2a",
    "gold": "ffd700",
    "gray": "808080",
    "green": "008000",
    "orange": "ffa500",
    "pink": "ffc0cb",
    "purple": "800080",
    "red": "ff0000",
    "silver": "c0c0c0",
    "white": "ffffff",
    "yellow": "ffff00",
}


def write_mesh(scenes: Path, plan: Plan) -> Path:
    file = scenes / f"{plan.scan}.glb"
    doors = [
        [door.centre for door in plan.doors if number in door.rooms] for number in range(len(plan.rooms))
    ]
    write_glb(file, [box for room, own in zip(plan.rooms, doors, strict=True) for box in _room(room, own)])
    return file


def _room(room: Room, doors: list[Point]) -> Iterator[Box]:
    yield Box((*room.low, -_THICKNESS), (*room.high, 0), _paint(room.colour))
    yield Box((*room.low, CEILING_HEIGHT), (*room.high, CEILING_HEIGHT + _THICKNESS), _paint("white"))
    for across in (0, 1):
        for edge, inward in ((room.low[across], _THICKNESS), (room.high[across], -_THICKNESS)):
            near, far = sorted((edge, edge + inward))
            middles = [door[1 - across] for door in doors if door[across] == edge]
            for start, end, bottom in _panels(room.low[1 - across], room.high[1 - across], middles):
                low, high = ((start, near), (end, far)) if across else ((near, start), (far, end))
                yield Box((*low, bottom), (*high, CEILING_HEIGHT), _paint(room.colour, white=0.4))
    half = LANDMARK_WIDTH / 2
    for mark in room.landmarks:
        x, y = mark.centre
        yield Box((x - half, y - half, 0), (x + half, y + half, mark.height), _paint(mark.colour))


def _panels(start: float, end: float, doors: list[float]) -> Iterator[tuple[float, float, float]]:
    """The pieces of one wall: from where to where along it, and from what height up."""
    for middle in sorted(doors):
        yield start, middle - DOOR_WIDTH / 2, 0
        start = middle + DOOR_WIDTH / 2
        yield middle - DOOR_WIDTH / 2, start, _DOOR_HEIGHT
    yield start, end, 0


def _paint(colour: str, white: float = 0.0) -> Triple:
    red, green, blue = (white + (1 - white) * byte / 255 for byte in bytes.fromhex(_COLOURS[colour]))
    return red, green, blue
