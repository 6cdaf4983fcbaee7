import io
import json
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from sim_bridges.data.folder import DataFolder
from tests.edgenavi.console.in_process import Tab, app_for, contents

OFFICE = Path(__file__).parents[3] / "examples" / "maps" / "office.geojson"


def floor_plan(image="room.png", name="room.yaml"):
    fields = "resolution: 0.1\norigin: [-1, -2, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.2"
    return name, f"image: {image}\n{fields}\n".encode()


def picture(name="room.png"):
    content = io.BytesIO()
    ImageOps.expand(Image.new("L", (90, 40), 254), 2, 0).save(content, "PNG")
    return name, content.getvalue()


@pytest.fixture
def empty(tmp_path):
    return Tab(app_for(tmp_path / "new"))


def test_a_floor_plan_finds_its_picture_among_the_uploads_wherever_the_robot_kept_it(empty, tmp_path):
    assert empty.site["scan"] is None
    empty.upload(floor_plan("/home/robot/maps/room.png"), picture())
    assert empty.site["scan"] == "room" and empty.site["backdrop"]["origin"] == [-1, -2, 0]
    assert Image.open(io.BytesIO(empty.client.get("/api/backdrop").data)).size == (94, 44)
    empty.post("undo")
    assert empty.site["scan"] is None and not contents(tmp_path)
    empty.upload(OFFICE, floor_plan(), picture())
    assert empty.site["scan"] == "office" and empty.site["backdrop"] and len(empty.site["waypoints"]) == 12


def test_an_upload_neither_reads_nor_writes_outside_its_own_files(empty, tmp_path):
    (tmp_path / "room.png").write_bytes(picture()[1])
    before = contents(tmp_path)
    error = empty.upload(floor_plan(tmp_path / "room.png", f"{tmp_path}/room.yaml"), status=400)["error"]
    assert error == "room.yaml needs its picture: choose it together with room.png"
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([picture()], "a picture has no scale"),
        ([("notes.yaml", b"a: [")], "notes.yaml: line"),
        ([OFFICE, ("copy.geojson", OFFICE.read_bytes())], "choose one map at a time"),
        ([("..", b"")], "'..' is not a file's name"),
    ],
)
def test_a_wrong_choice_of_files_is_explained_and_leaves_nothing(empty, tmp_path, files, cause):
    assert empty.upload(*files, status=400)["error"].startswith(cause)
    assert not contents(tmp_path)


def test_a_newer_map_keeps_names_and_closed_lanes_and_fits_the_demonstrations(empty, tmp_path):
    empty.upload(OFFICE)
    empty.edit("name", waypoint="7", name="the lab")
    empty.edit("link", a="5", b="9", way="both", closed=True)
    empty.teach("the far corner", ["4", "11", "12", "5"])
    newer = json.loads(OFFICE.read_text())
    newer["features"] = [each for each in newer["features"] if each["properties"].get("endid") != 12]
    notes = empty.upload(("office-v2.geojson", json.dumps(newer).encode()))["notes"]
    assert notes[-1] == "demonstrations that now take a detour: 1"
    folder = DataFolder(tmp_path / "new")
    assert folder.scans() == ["office"] and folder.demonstrations()[0].path == ("4", "5")
    assert ("the lab",) in folder.graph("office").names and len(empty.site["closed"]) == 2


def test_a_pictures_name_may_have_its_accents_decomposed_as_on_a_mac(empty):
    name = "bu\N{COMBINING DIAERESIS}ro.png"
    empty.upload(floor_plan(name), picture(name))
    assert empty.site["backdrop"]
