"""Writes coloured boxes as a binary glTF 2.0 mesh."""

import json
import struct
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shared.storage import write_atomically

Triple = tuple[float, float, float]

# A corner's number is 4 x + 2 y + z. Each side runs anticlockwise seen from outside: -x, +x, -y, +y, -z, +z.
_CORNERS = np.array(list(product((False, True), repeat=3)))
_SIDES = np.array([(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)])
_SHADES = np.array([0.7, 0.75, 0.85, 0.8, 0.95, 1.0])  # scenes are drawn unlit, so edges would not show
_FLOAT, _UNSIGNED = 5126, 5125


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
