"""Builds a generated house out of coloured boxes, and writes boxes as a binary glTF 2.0 mesh."""

import json
import struct
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shared.storage import write_atomically
from sim_bridges.generated.layout import DOOR_WIDTH, LANDMARK_WIDTH, FloorPlan, Point, Room

Triple = tuple[float, float, float]

# A corner's number is 4 x + 2 y + z. Each side runs anticlockwise seen from outside: -x, +x, -y, +y, -z, +z.
_CORNERS = np.array(list(product((False, True), repeat=3)))
_SIDES = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
_SHADES = np.array([0.7, 0.75, 0.85, 0.8, 0.95, 1.0])  # Scenes are unlit, so each side has its own shade.
_FLOAT, _UNSIGNED = 5126, 5125

_THICKNESS = 0.05  # of a room's own half of a wall
_DOOR_HEIGHT, _CEILING_HEIGHT = 2.1, 2.6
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


class Box(NamedTuple):
    low: Triple  # metres, with z up as in Matterport's meshes
    high: Triple
    colour: Triple  # 0 to 1


def write_glb(path: Path, boxes: Sequence[Box]) -> None:
    low, high, colour = np.array(boxes).transpose(1, 0, 2)[:, :, None]
    points = np.asarray(np.where(_CORNERS[_SIDES.ravel()], high, low)).reshape(-1, 3).astype("<f4")
    colours = (colour * _SHADES.repeat(4)[:, None]).reshape(-1, 3).astype("<f4")
    triangles = (np.arange(0, len(points), 4)[:, None] + (0, 1, 2, 0, 2, 3)).astype("<u4")
    arrays = (points, colours, triangles)
    vectors = {"componentType": _FLOAT, "type": "VEC3", "count": len(points)}
    primitive = {"attributes": {"POSITION": 0, "COLOR_0": 1}, "indices": 2, "material": 0}
    document = {
        "asset": {"version": "2.0", "generator": "edgenavi"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"pbrMetallicRoughness": {"metallicFactor": 0}}],
        "accessors": [
            {"bufferView": 0, **vectors, "min": points.min(0).tolist(), "max": points.max(0).tolist()},
            {"bufferView": 1, **vectors},
            {"bufferView": 2, "componentType": _UNSIGNED, "type": "SCALAR", "count": triangles.size},
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": number * points.nbytes, "byteLength": array.nbytes}
            for number, array in enumerate(arrays)
        ],
        "buffers": [{"byteLength": sum(array.nbytes for array in arrays)}],
    }
    body = _chunk(b"JSON", json.dumps(document).encode()) + _chunk(b"BIN\0", b"".join(map(bytes, arrays)))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body)


def _chunk(kind: bytes, content: bytes) -> bytes:
    content += b" " * (-len(content) % 4)
    return struct.pack("<I4s", len(content), kind) + content


def write_mesh(scenes: Path, plan: FloorPlan) -> Path:
    file = scenes / f"{plan.scan}.glb"
    doors = [
        [door.centre for door in plan.doors if number in door.rooms] for number in range(len(plan.rooms))
    ]
    write_glb(
        file, [box for room, own in zip(plan.rooms, doors, strict=True) for box in _room_boxes(room, own)]
    )
    return file


def _room_boxes(room: Room, doors: list[Point]) -> Iterator[Box]:
    yield Box((*room.low, -_THICKNESS), (*room.high, 0), _rgb(room.colour))
    yield Box((*room.low, _CEILING_HEIGHT), (*room.high, _CEILING_HEIGHT + _THICKNESS), _rgb("white"))
    for across in (0, 1):
        for edge, inward in ((room.low[across], _THICKNESS), (room.high[across], -_THICKNESS)):
            near, far = sorted((edge, edge + inward))
            middles = [door[1 - across] for door in doors if door[across] == edge]
            for start, end, bottom in _wall_pieces(room.low[1 - across], room.high[1 - across], middles):
                low, high = ((start, near), (end, far)) if across else ((near, start), (far, end))
                yield Box((*low, bottom), (*high, _CEILING_HEIGHT), _rgb(room.colour, white=0.4))
    half = LANDMARK_WIDTH / 2
    for mark in room.landmarks:
        x, y = mark.centre
        yield Box((x - half, y - half, 0), (x + half, y + half, mark.height), _rgb(mark.colour))


def _wall_pieces(start: float, end: float, doors: list[float]) -> Iterator[tuple[float, float, float]]:
    """Yields the pieces of one wall, each as its start and end along the wall, and its lowest height."""
    for middle in sorted(doors):
        yield start, middle - DOOR_WIDTH / 2, 0
        start = middle + DOOR_WIDTH / 2
        yield middle - DOOR_WIDTH / 2, start, _DOOR_HEIGHT
    yield start, end, 0


def _rgb(colour: str, white: float = 0.0) -> Triple:
    red, green, blue = (white + (1 - white) * byte / 255 for byte in bytes.fromhex(_COLOURS[colour]))
    return red, green, blue
