import json
import math

import numpy as np
import pytest

from scripts.benchmarks.learn_from_pixels import walk_at_random
from scripts.benchmarks.meshes import Box, write_glb, write_mesh
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses
from sim_bridges.generated.layout import draw_plan
from sim_bridges.habitat.library import to_habitat
from sim_bridges.habitat.renderer import Renderer, save_views
from tests.edge_client.vision.tiny import save_encoder
from tests.sim_bridges.habitat.scenery import needs_habitat

pytestmark = needs_habitat

CAMERA = np.array([3.0, -2.0, 1.5])


@pytest.fixture(scope="module")
def renderer():
    with Renderer() as opened:
        yield opened


def find_marker(renderer, scene, heading, elevation, view):
    """Returns the column and row at which a view shows a small red cube."""
    heading, elevation = math.radians(heading), math.radians(elevation)
    way = np.array([math.sin(heading), math.cos(heading), math.tan(elevation)]) * math.cos(elevation)
    centre = CAMERA + 4 * way
    write_glb(scene, [Box(tuple(centre - 0.05), tuple(centre + 0.05), (1, 0, 0))])
    picture = renderer.views(scene, to_habitat(CAMERA))[view]
    rows, columns = np.nonzero((picture[..., 0] > 100) & (picture[..., 2] < 50))
    return columns.mean() + 0.5, rows.mean() + 0.5


@pytest.mark.parametrize(
    ("heading", "elevation", "view"), [(0, 0, 12), (90, 0, 15), (60, 30, 26), (210, -30, 7), (330, 30, 35)]
)
def test_a_marker_lands_at_the_centre_of_its_view(renderer, tmp_path, heading, elevation, view):
    found = find_marker(renderer, tmp_path / "marker.glb", heading, elevation, view)
    assert found == pytest.approx((320, 240), abs=1)


def test_a_view_has_r2rs_field_of_view_and_is_not_mirrored(renderer, tmp_path):
    focal, right, up = 240 / math.tan(math.radians(30)), math.radians(20), math.radians(10)
    expected = 320 + focal * math.tan(right), 240 - focal * math.tan(up) / math.cos(right)
    assert find_marker(renderer, tmp_path / "marker.glb", 20, 10, 12) == pytest.approx(expected, abs=1)


@pytest.mark.timeout(1800)
def test_a_fleet_trained_on_rendered_views_steers_by_live_pixels(cli, renderer, tmp_path):
    data, features, bundle = tmp_path / "houses", tmp_path / "views.features", tmp_path / "bundle"
    write_houses(data, houses=2, unseen=0, paths=60, seed=0)
    for plan in (draw_plan(0, 0), draw_plan(0, 1)):
        scene = write_mesh(data / "scenes", plan)
        save_views(renderer, DataFolder(data).graph(plan.scan), scene, tmp_path / "images")
    save_encoder(tmp_path / "resnet", "resnet")
    encoder = "--encoder", tmp_path / "resnet"
    cli("features", "extract", tmp_path / "images", *encoder, "--out", features)
    cli("simulate", "--data", data, "--features", features, "--rounds", 12, "--out", tmp_path / "run")
    cli("export", tmp_path / "run", *encoder, "--out", bundle)
    split = "--data", data, "--split", "val_seen", "--json"
    live = json.loads(cli("run", bundle, *split, "--sim", "habitat", "--out", tmp_path / "live.json").stdout)
    cli("run", bundle, *split, "--features", features, "--out", tmp_path / "stored.json")
    assert live["sr"] > 2 * walk_at_random(data, seed=0)["sr"]
    walks = (json.loads((tmp_path / name).read_text()) for name in ("live.json", "stored.json"))
    assert np.mean([a == b for a, b in zip(*walks, strict=True)]) > 0.9
