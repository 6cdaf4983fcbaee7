import json

import numpy as np
import pytest

from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from sim_bridges.data.folder import DataFolder
from sim_bridges.graph_sim import BatchSimulator, World
from sim_bridges.house import House
from sim_bridges.teacher import STOP, Route, Teacher
from tests.sites import site_of

# a - b - c
# |       |
# f - e - d      with links of 2 m
RING = Graph(
    "ring",
    "abcdef",
    [(0, 2, 0), (2, 2, 0), (4, 2, 0), (4, 0, 0), (2, 0, 0), (0, 0, 0)],
    [(n, (n + 1) % 6) for n in range(6)],
)


def world_of(*graphs):
    return World(
        {g.scan: House(site_of(g), [np.zeros((36, 1), np.float32)] * len(g.viewpoints)) for g in graphs}
    )


def led_walk(graph, path, strays_to="", world=None):
    """Returns the viewpoints visited and the metres to go at each, as the teacher leads after wrong moves."""
    world, episode = world or world_of(graph), Episode("", "", graph.scan, "", tuple(path), 0.0)
    simulator, teacher, only = (
        BatchSimulator(world, [episode]),
        Teacher([Route.of(graph, episode)]),
        np.array([0]),
    )
    visited, to_go, strays = [], [], list(strays_to)
    while len(visited) < 100:
        around = simulator.observe()
        advice = teacher.advise(only, around)
        visited.append(world.viewpoints[simulator.nodes[0]])
        to_go.append(float(advice.to_go[0]))
        if strays:
            simulator.move(only, np.flatnonzero(around.candidates[0] == graph.index[strays.pop(0)]))
        elif advice.actions[0] == STOP:
            break
        else:
            simulator.move(only, advice.actions - 1)
    return visited, to_go


@pytest.mark.parametrize("path", ["a", "abc", "abcdef", "abcbaf", "abcdefa"])
def test_the_teacher_walks_the_reference_path_even_where_a_shorter_way_exists(path):
    visited, to_go = led_walk(RING, path)
    assert "".join(visited) == path
    assert to_go == [2 * steps for steps in reversed(range(len(path)))]


def test_on_a_shortest_path_a_stray_agent_is_sent_to_the_goal_by_the_nearest_way():
    assert "".join(led_walk(RING, "abc", strays_to="fe")[0]) == "afedc"


def test_a_short_cut_to_the_goal_of_a_longer_path_is_no_progress():
    visited, to_go = led_walk(RING, "abcdef", strays_to="f")
    assert "".join(visited) == "afabcdef"
    assert to_go[:2] == [10, 12]


def test_the_teacher_retraces_every_real_r4r_path(real_data):
    folder = DataFolder(real_data / "r2r")
    records = json.loads((real_data / "formats/R4R_val_seen.json").read_text())
    world = world_of(*(folder.graph(scan) for scan in {record["scan"] for record in records}))
    for record in records:
        assert led_walk(folder.graph(record["scan"]), record["path"], world=world)[0] == record["path"]


def test_on_one_way_lanes_a_stray_agent_is_sent_round_or_stopped_where_it_is_cut_off():
    lanes = [(n, (n + 1) % 6) for n in range(6)]
    loop = Graph("loop", "abcdefx", [*RING.positions, (0, 4, 0)], [], one_way=[*lanes, (0, 6)])
    assert led_walk(loop, "ab", strays_to="bc") == (list("abcdefab"), [2, 0, 10, 8, 6, 4, 2, 0])
    assert led_walk(loop, "ab", strays_to="x") == (list("ax"), [2, np.inf])


def test_the_teacher_crosses_a_lane_of_no_length():
    lift = Graph("lift", "abcd", [(0, 0, 0), (0, 2, 0), (0, 2, 0), (0, 4, 0)], [(0, 1), (1, 2), (2, 3)])
    assert "".join(led_walk(lift, "abcd")[0]) == "abcd"
