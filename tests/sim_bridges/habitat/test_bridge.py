import json
import math
import os
import shutil

import pytest

from edge_client.runtime.bundle import read_bundle, write_bundle
from edge_client.runtime.running import Runner
from scripts.benchmarks.meshes import Box, write_glb, write_mesh
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.settings.schema import FeatureSettings
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.layout import draw_plan
from sim_bridges.habitat.bridge import open_simulator, read_episodes
from sim_bridges.habitat.navmesh import STRIDE, open_navmesh
from sim_bridges.simulator import Setup
from tests.edge_client.export.trained import trained_model
from tests.edge_client.runtime.encoders import with_colour_encoder
from tests.sim_bridges.habitat.scenery import (
    GREY,
    continuous_episode,
    needs_habitat,
    write_continuous,
    write_yard,
)

pytestmark = needs_habitat

AROUND_THE_WALL = 2 * math.hypot(1, 3)  # the agent's radius adds a little
WEST_TO_EAST = Episode("1", "1", "yard", "Walk around the wall.", ("west", "east"), 0.0)


@pytest.fixture
def yard(tmp_path):
    return Setup(DataFolder(write_yard(tmp_path)), FeatureSettings(kind="none"))


def test_the_agent_walks_around_a_wall_and_is_scored_on_foot(yard):
    with open_simulator(yard, [WEST_TO_EAST]) as simulator:
        simulator.reset(WEST_TO_EAST)
        stayed = simulator.score(WEST_TO_EAST, ["west"])
        seen = simulator.move("east")
        went = simulator.score(WEST_TO_EAST, ["west", "east"])
    assert stayed["sr"] == 0, "the goal is 2 m away, but through the wall"
    assert AROUND_THE_WALL < stayed["ne"] < AROUND_THE_WALL + 0.7
    assert went["tl"] == pytest.approx(stayed["ne"], abs=0.01)
    assert (went["sr"], went["spl"], went["ndtw"], went["ne"]) == pytest.approx((100, 100, 100, 0), abs=0.1)
    assert (seen.viewpoint, seen.heading) == ("east", pytest.approx(math.pi / 2))
    assert [each.viewpoint for each in seen.candidates] == ["west", "corner"]


def test_a_walk_is_made_of_strides_that_keep_clear_of_the_wall(yard):
    trail = open_navmesh(yard.folder.path / "scenes" / "yard.glb").walk((-1, 0.1, 0), (1, 0.1, 0))
    assert max(map(math.dist, trail, trail[1:])) < STRIDE + 0.01
    assert all(abs(x) > 0.1 or abs(z) > 3 for x, _, z in trail)


def test_continuous_episodes_use_their_own_points_and_those_cut_off_are_reported(yard, monkeypatch):
    warnings = []
    monkeypatch.setattr("sim_bridges.habitat.bridge._log.warning", lambda text, *a: warnings.append(text % a))
    episodes = continuous_episode(1, (2, 0), (5, 4)), continuous_episode(2, (1, 0), (10, 0))
    write_continuous(yard.folder.path, "val_seen", *episodes)
    (episode,) = read_episodes(yard, "val_seen", (), ())
    assert "Left out 1 of 2 episodes" in warnings[0]
    with open_simulator(yard, [episode]) as simulator:
        assert simulator.reset(episode).viewpoint == "east"
        simulator.move("corner")
        metrics = simulator.score(episode, ["east", "corner"])
    assert (metrics["tl"], metrics["ne"]) == pytest.approx((math.hypot(3, 3), 1), abs=0.01)


def test_in_a_generated_house_the_trajectories_are_the_graph_simulators(tmp_path_factory, tmp_path):
    model = trained_model(tmp_path_factory)
    write_mesh(tmp_path, draw_plan(0, 0))
    on_graph, on_mesh = (
        Runner(model.bundle, model.data),
        Runner(model.bundle, model.data, "habitat", None, tmp_path),
    )
    expected, walked = (runner.run(runner.episodes("val_seen")) for runner in (on_graph, on_mesh))
    assert walked.trajectories == expected.trajectories
    assert walked.metrics["tl"] == pytest.approx(expected.metrics["tl"], rel=0.01)


def test_a_stored_navmesh_is_used_in_place_of_the_mesh(yard):
    scene = yard.folder.path / "scenes" / "yard.glb"
    open_navmesh(scene)._pathfinder.save_nav_mesh(str(scene.with_suffix(".navmesh")))
    write_glb(scene, [Box((-6, -6, -0.1), (6, 6, 0), GREY)])
    assert open_navmesh(scene).distance((-1, 0.1, 0), (1, 0.1, 0)) > AROUND_THE_WALL


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda scene: os.truncate(scene, 900), "habitat-sim cannot load it"),
        (lambda scene: scene.write_bytes(b""), "habitat-sim cannot load it"),
        (lambda scene: scene.with_suffix(".navmesh").write_text("junk"), "is damaged or not a navmesh"),
        (
            lambda scene: write_glb(scene, [Box((0, 0, 0), (0.1, 0.1, 2), GREY)]),
            "has no navmesh, and no floor",
        ),
        (lambda scene: write_glb(scene, [Box((-6, -6, 3), (6, 6, 3.1), GREY)]), "west is not on the navmesh"),
    ],
)
def test_a_scene_that_cannot_be_walked_says_why(yard, spoil, cause):
    spoil(yard.folder.path / "scenes" / "yard.glb")
    with pytest.raises(InputError, match=cause), open_simulator(yard, [WEST_TO_EAST]) as simulator:
        simulator.reset(WEST_TO_EAST)


def test_live_pixels_need_an_encoder(yard):
    setup = Setup(yard.folder, FeatureSettings(kind="image"))
    with (
        pytest.raises(InputError, match="export it again with --encoder"),
        open_simulator(setup, [WEST_TO_EAST]),
    ):
        pass


def test_without_egl_live_pixels_are_refused_and_stored_features_still_run(cli, tmp_path_factory, tmp_path):
    model = trained_model(tmp_path_factory)
    data = shutil.copytree(model.data, tmp_path / "data")
    write_mesh(data / "scenes", draw_plan(0, 0))
    write_bundle(tmp_path / "seeing", with_colour_encoder(read_bundle(model.bundle))[0])
    flags = "--data", data, "--split", "val_seen", "--sim", "habitat", "--json"
    no_driver = {**os.environ, "__EGL_VENDOR_LIBRARY_FILENAMES": str(tmp_path / "absent.json"), "DISPLAY": ""}
    assert "cannot render here" in cli("run", tmp_path / "seeing", *flags, code=3, env=no_driver).stderr
    assert json.loads(cli("run", model.bundle, *flags, env=no_driver).stdout)["sr"] > 0
