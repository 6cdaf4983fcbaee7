"""The stored planner in habitat-sim, on sites that it has not seen."""

import json
from pathlib import Path

import pytest

from edge_client.runtime.running import Runner
from scripts.benchmarks.meshes import Box, write_glb, write_mesh
from sim_bridges.generated.folder import write_houses
from sim_bridges.generated.layout import draw_plan
from sim_bridges.habitat.navmesh import Navmesh
from tests.sim_bridges.habitat.scenery import GREY, needs_habitat

pytestmark = needs_habitat

BUNDLE = Path(__file__).parents[2] / "samples/bundle-v2/bundle"


@pytest.fixture
def ring(tmp_path):
    """The sofa is reached from the dock by `near` or by `far`. The lane from `near` to it is one-way."""
    waypoints = [
        {"id": "dock", "position": [-4, 0, 1.5], "links": ["near", "far"], "names": ["dock"]},
        {"id": "near", "position": [0, -1, 1.5], "links": [], "one_way": ["sofa"]},
        {"id": "far", "position": [0, 5, 1.5], "links": ["sofa"]},
        {"id": "sofa", "position": [4, 0, 1.5], "links": [], "names": ["sofa"]},
    ]
    (tmp_path / "waypoints").mkdir()
    (tmp_path / "waypoints/ring.json").write_text(json.dumps(waypoints))
    write_glb(tmp_path / "scenes/ring.glb", [Box((-6, -3, -0.1), (6, 7, 0), GREY)])
    return tmp_path


def walk(data, instruction, start):
    steps = Runner(BUNDLE, data, "habitat").try_instruction(instruction, (), start, 0.0)
    return [seen.viewpoint for seen, _ in steps]


def test_in_a_generated_house_the_planners_walks_and_confidences_are_the_graph_simulators(tmp_path):
    write_houses(tmp_path, houses=1, unseen=0, paths=20, seed=0)
    write_mesh(tmp_path / "scenes", draw_plan(0, 0))
    runners = Runner(BUNDLE, tmp_path), Runner(BUNDLE, tmp_path, "habitat")
    expected, walked = (runner.run(runner.episodes("val_seen")) for runner in runners)
    assert any(len(poses) > 2 for poses in expected.trajectories.values())
    assert (walked.trajectories, walked.confidences) == (expected.trajectories, expected.confidences)


def test_the_planner_keeps_to_one_way_lanes(ring):
    assert walk(ring, "go to the sofa", "dock") == ["dock", "near", "sofa"]
    assert walk(ring, "go to the dock", "sofa") == ["sofa", "far", "dock"]


def test_the_planner_goes_round_a_waypoint_that_the_navmesh_lacks(ring):
    write_glb(
        ring / "scenes/ring.glb",
        [
            Box((-6, -3, -0.1), (-3, 7, 0), GREY),
            Box((3, -3, -0.1), (6, 7, 0), GREY),
            Box((-6, 4, -0.1), (6, 7, 0), GREY),
        ],
    )
    assert walk(ring, "go to the sofa", "dock") == ["dock", "far", "sofa"]


def test_the_planner_finds_another_way_when_it_gets_stuck(ring, monkeypatch):
    whole = Navmesh.walk

    def stuck_short_of_near(navmesh, start, end):
        track = whole(navmesh, start, end)
        return track[:4] if end[2] == pytest.approx(1, abs=0.1) else track

    monkeypatch.setattr(Navmesh, "walk", stuck_short_of_near)
    assert walk(ring, "go to the sofa", "dock") == ["dock", "dock", "far", "sofa"]
