"""Small scenes, and episodes in R2R-CE's format."""

import gzip
import importlib.util
import json
import math

import pytest

from scripts.benchmarks.meshes import Box, write_glb

needs_habitat = pytest.mark.skipif(
    not importlib.util.find_spec("habitat_sim"), reason="habitat-sim does not import"
)

GREY = (0.5, 0.5, 0.5)


def write_yard(folder):
    """A wall 6 m long stands between west and east, which the graph links. The island cannot be reached."""
    boxes = [((-6, -6, -0.1), (6, 6, 0)), ((-0.05, -3, 0), (0.05, 3, 2.5)), ((9, -1, -0.1), (12, 1, 0))]
    write_glb(folder / "scenes" / "yard.glb", [Box(low, high, GREY) for low, high in boxes])
    waypoints = [
        {"id": "west", "position": [-1, 0, 1.5], "links": ["east"]},
        {"id": "east", "position": [1, 0, 1.5], "links": ["corner", "island", "abyss"]},
        {"id": "corner", "position": [5, 3, 1.5]},
        {"id": "island", "position": [10, 0, 1.5]},
        {"id": "abyss", "position": [30, 30, 1.5]},
    ]
    (folder / "waypoints").mkdir()
    (folder / "waypoints" / "yard.json").write_text(json.dumps(waypoints))
    return folder


def continuous_episode(number, *route, **changes):
    """Returns an episode that starts facing +x, at 90 degrees. Points are (x, y) on Matterport's floor."""
    points = [[x, 0.1, -y] for x, y in route]
    return {
        "episode_id": number,
        "trajectory_id": 7,
        "scene_id": "mp3d/yard/yard.glb",
        "start_position": points[0],
        "start_rotation": [0, -math.sqrt(0.5), 0, math.sqrt(0.5)],
        "instruction": {"instruction_text": "Walk around the wall."},
        "goals": [{"position": points[-1], "radius": 3.0}],
        "reference_path": points,
        **changes,
    }


def write_continuous(folder, split, *episodes):
    (folder / split).mkdir(exist_ok=True)
    (folder / split / f"{split}.json.gz").write_bytes(
        gzip.compress(json.dumps({"episodes": episodes}).encode())
    )
