import json

import pytest

from edge_client.maps.naming import name_waypoint
from edge_client.maps.waypoint_file import WaypointFile
from shared.errors import InputError, StorageError

WAYPOINTS = [
    {"id": 1, "position": [0, 0], "links": [2], "names": "Lab", "dock": {"side": "left"}},
    {"id": 2, "position": [3, 0]},
]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "waypoints").mkdir()
    (tmp_path / "waypoints/lab.json").write_text(json.dumps(WAYPOINTS, indent=2), "utf-8-sig", newline="\r\n")
    return tmp_path / "waypoints/lab.json"


def test_naming_keeps_the_files_form_and_unknown_keys(tmp_path, path):
    assert name_waypoint(tmp_path, None, "1", [" the  bench ", "lab"]) == (["lab", "the bench"], [])
    assert json.loads(path.read_text())[0]["dock"] == {"side": "left"}
    assert name_waypoint(tmp_path, None, "1", ["LAB"], remove=True) == (["the bench"], [])


def test_a_name_that_another_waypoint_has_gets_a_note(tmp_path, path):
    assert "'1' is called 'Lab' too" in name_waypoint(tmp_path, None, "2", ["lab"])[1][0]


@pytest.mark.parametrize(
    ("waypoint", "name"), [("3", "lab"), ("1", " "), ("1", "a\x1b[2J"), ("1", "a" * 201)]
)
def test_a_bad_waypoint_or_name_changes_nothing(tmp_path, path, waypoint, name):
    before = path.read_bytes()
    with pytest.raises(InputError):
        name_waypoint(tmp_path, None, waypoint, [name])
    assert path.read_bytes() == before


def test_another_programs_edit_is_not_overwritten(tmp_path, path):
    file = WaypointFile(path)
    name_waypoint(tmp_path, None, "2", ["shed"])
    with pytest.raises(StorageError, match="changed it meanwhile"):
        file.save()
    assert WaypointFile(path).waypoints[1]["names"] == ["shed"]
