import json

import numpy as np
import pytest
from PIL import Image

from edge_client.vision.panoramas import find_panoramas
from shared.errors import InputError
from sim_bridges.data.folder import DataFolder

SKYBOXES = "house01/matterport_skybox_images"


def draw(path, size=(16, 8), colour=0, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path)
    return path


def reds(panorama):
    return [view.getpixel((view.width // 2, view.height // 2))[0] for view in panorama.views(12)]


def test_views_are_ordered_by_number_and_not_by_name(tmp_path):
    for view in range(36):
        draw(tmp_path / "my house" / "cafe\u0301" / f"view{view}.PNG", colour=(view, 0, 0, 255), mode="RGBA")
    (tmp_path / "my house" / "cafe\u0301" / "._view0.PNG").write_text("what macOS leaves behind")
    assert reds(find_panoramas(tmp_path)["my house", "caf\u00e9"]) == list(range(36))


def test_a_headings_file_turns_the_panoramas_that_it_names(tmp_path):
    draw(tmp_path / "flat" / "hall.jpg"), draw(tmp_path / "flat" / "door.1.webp")
    (tmp_path / "flat" / "headings.json").write_text(json.dumps({"hall": "1.5"}))
    headings = {place: each.centre_heading for place, each in find_panoramas(tmp_path).items()}
    assert headings == {("flat", "hall"): 1.5, ("flat", "door.1"): 0}
    (tmp_path / "flat" / "headings.json").write_text(json.dumps({"hal": 1.5}))
    with pytest.raises(InputError, match="did you mean 'hall'"):
        find_panoramas(tmp_path)


def test_six_faces_and_a_strip_of_them_give_the_same_views(tmp_path, small_houses):
    data = DataFolder(small_houses)
    first, second = data.graph("house01").viewpoints[:2]
    for face in range(6):
        draw(tmp_path / SKYBOXES / f"{first}_skybox{face}_sami.png", (8, 8), (40 * face, 0, 0))
    strip = np.hstack([Image.open(file) for file in sorted((tmp_path / SKYBOXES).iterdir())])
    Image.fromarray(strip).save(tmp_path / SKYBOXES / f"{second}_skybox_small.png")
    draw(tmp_path / SKYBOXES / f"{second}_skybox_depth_small.png", mode="I;16")
    index = find_panoramas(tmp_path, data)
    assert list(index) == sorted([("house01", first), ("house01", second)])
    assert reds(index["house01", first]) == reds(index["house01", second])
    assert reds(index["house01", first])[12:24:3] == [120, 160, 40, 80]
    with pytest.raises(InputError, match="give --data DIR"):
        find_panoramas(tmp_path)
    (tmp_path / SKYBOXES / f"{first}_skybox3_sami.png").unlink()
    with pytest.raises(InputError, match=f"{first}: lacks some of its skybox's faces"):
        find_panoramas(tmp_path, data)


def test_all_faults_are_listed_before_anything_is_encoded(tmp_path):
    draw(tmp_path / "a" / "photo.jpg", (16, 12))
    draw(tmp_path / "a" / "depth.png", mode="I;16")
    draw(tmp_path / "a" / "twice.jpg"), draw(tmp_path / "a" / "twice.png")
    (tmp_path / "a" / "text.jpg").write_text("no picture")
    for view in range(1, 37):
        draw(tmp_path / "b" / "from-one" / f"{view}.png")
    with pytest.raises(InputError) as raised:
        find_panoramas(tmp_path)
    for fault in (
        "photo.jpg: is 16 x 12",
        "depth map",
        "a second panorama",
        "is not a JPEG",
        "view 0 is missing",
    ):
        assert fault in str(raised.value)


def test_a_folder_without_houses_says_how_to_lay_it_out(tmp_path):
    with pytest.raises(InputError, match="holds no panoramas; expected <scan>/"):
        find_panoramas(tmp_path)
    draw(tmp_path / "hall.jpg")
    with pytest.raises(InputError, match="belongs to no house"):
        find_panoramas(tmp_path)
