import json
import struct

import numpy as np
import pytest

from scripts.benchmarks.meshes import write_mesh
from sim_bridges.generated.layout import draw_plan


def read_boxes(file):
    data = file.read_bytes()
    magic, version, size, text_size = struct.unpack_from("<4sIII", data)
    assert (magic, version, size, text_size % 4) == (b"glTF", 2, len(data), 0)
    count = json.loads(data[20 : 20 + text_size])["accessors"][0]["count"]
    corners = np.frombuffer(data, "<f4", 3 * count, 28 + text_size).reshape(-1, 24, 3)
    return corners.min(1), corners.max(1)


@pytest.mark.parametrize("number", range(6))
def test_rooms_are_open_to_each_other_exactly_where_there_is_a_door(tmp_path, number):
    plan = draw_plan(0, number)
    low, high = read_boxes(write_mesh(tmp_path, plan))

    def is_clear(start, end):
        line = np.linspace((*start, 0.5), (*end, 0.5), 400)[:, None]
        return not ((low < line) & (line < high)).all(2).any()

    for viewpoint in plan.viewpoints():
        assert all(is_clear(viewpoint.point, plan.rooms[room].centre) for room in viewpoint.rooms)
    doors = {frozenset(door.rooms) for door in plan.doors}
    for a, room in enumerate(plan.rooms):
        for b, other in enumerate(plan.rooms):
            if (room.high[0], room.low[1]) == other.low or (room.low[0], room.high[1]) == other.low:
                assert is_clear(room.centre, other.centre) == ({a, b} in doors)
