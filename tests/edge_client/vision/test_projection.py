import importlib.util
import json
import math
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from edge_client.vision.panoramas import Skybox, equirectangular_views, skybox_views

# A Matterport camera has y pointing down. This one is turned and not quite level.
TURNED = Rotation.from_euler("xz", [-87, 110], degrees=True).as_matrix()

RENDER_IN_MATTERSIM = """
import math, MatterSim, numpy
sim = MatterSim.Simulator()
if not hasattr(sim, "initialize"):
    raise SystemExit(3)
sim.setCameraResolution(64, 48); sim.setCameraVFOV(math.radians(60))
sim.setNavGraphPath("."); sim.setDatasetPath("."); sim.initialize()
views = []
for view in range(36):
    sim.newEpisode(["s"], ["v"], [view % 12 * math.pi / 6], [(view // 12 - 1) * math.pi / 6])
    views.append(numpy.array(sim.getState()[0].rgb)[..., ::-1].copy())
numpy.save("views.npy", views)
"""


def labelled_faces():
    """Red counts a face's columns, green its rows, and blue tells the face."""
    rows, columns = np.mgrid[:128, :128] * 2
    return [np.dstack([columns, rows, 0 * rows + 50 * face]).astype(np.uint8) for face in range(6)]


def centre_of_light(view):
    light = np.asarray(view, float).sum(2)
    return [
        (light.sum(axis) * (np.arange(light.shape[1 - axis]) + 0.5)).sum() / light.sum() for axis in (0, 1)
    ]


def panorama_with_dot(right_of_centre, up):
    """Returns a panorama in which a pixel spans half a degree."""
    pixels, row, column = np.zeros((360, 720, 3), np.uint8), 180 - 2 * up, 360 + 2 * right_of_centre
    pixels[row - 3 : row + 3, np.arange(column - 3, column + 3) % 720] = 255
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("right_of_centre", "up", "centre_heading", "view"),
    [(0, 0, 0, 12), (90, 30, 0, 27), (-60, -30, 0, 10), (180, 0, 0, 18), (30, 0, 90, 16), (0, 0, -30, 23)],
)
def test_a_dot_in_a_panorama_lands_at_the_centre_of_its_view(right_of_centre, up, centre_heading, view):
    views = equirectangular_views(panorama_with_dot(right_of_centre, up), math.radians(centre_heading), 48)
    assert views[view].size == (64, 48)
    assert centre_of_light(views[view]) == pytest.approx([32, 24], abs=0.2)


def test_a_view_is_neither_mirrored_nor_stretched():
    view = equirectangular_views(panorama_with_dot(20, 10), 0.0, 48)[12]
    focal, right, up = 24 / math.tan(math.radians(30)), math.radians(20), math.radians(10)
    expected = [32 + focal * math.tan(right), 24 - focal * math.tan(up) / math.cos(right)]
    assert centre_of_light(view) == pytest.approx(expected, abs=0.2)


def test_a_skybox_shows_what_mattersim_was_seen_to_show():
    views = np.stack(skybox_views([Image.fromarray(face) for face in labelled_faces()], TURNED, 48))
    # By view, row and column, from MatterSim 589d091. Every face is among them.
    recorded = {
        (24, 2, 32): (51, 150, 1),
        (28, 1, 20): (163, 196, 0),
        (12, 10, 20): (135, 86, 201),
        (15, 30, 40): (205, 143, 50),
        (18, 12, 30): (169, 92, 100),
        (21, 35, 25): (153, 169, 150),
        (0, 46, 30): (52, 98, 250),
        (5, 45, 40): (212, 133, 251),
    }
    assert np.abs(np.array([views[place] for place in recorded], int) - list(recorded.values())).max() <= 3


@pytest.mark.skipif(not importlib.util.find_spec("MatterSim"), reason="MatterSim does not import")
def test_a_skybox_gives_the_pixels_that_mattersim_renders(tmp_path):
    strip = tmp_path / "s" / "matterport_skybox_images" / "v_skybox_small.jpg"
    strip.parent.mkdir(parents=True)
    Image.fromarray(np.hstack(labelled_faces())).save(strip, quality=100, subsampling=0)
    pose = np.block([[TURNED, np.zeros((3, 1))], [np.eye(4)[3]]]).ravel().tolist()
    record = {"image_id": "v", "pose": pose, "included": True, "unobstructed": [False]}
    (tmp_path / "s_connectivity.json").write_text(json.dumps([record]))
    (tmp_path / "scans.txt").write_text("s\n")
    code = subprocess.run([sys.executable, "-c", RENDER_IN_MATTERSIM], cwd=tmp_path).returncode
    if code == 3:
        pytest.skip("MatterSim v0.1 does not read skybox strips")
    difference = np.abs(
        np.stack(Skybox((strip,), TURNED).views(48)).astype(int) - np.load(tmp_path / "views.npy")
    )
    assert difference.mean() < 0.5
    assert (difference > 4).mean() < 1e-3
