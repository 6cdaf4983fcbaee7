"""What a demonstration means once the map has changed under it."""

import pytest

from shared.site import edits
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.sites import edit_site, write_site


def shown(path, stops=None):
    return [{"instruction": "Go.", "path": list(path)} | ({"stops": list(stops)} if stops else {})]


def meanings(folder):
    return [("".join(each.path), "".join(each.stops)) for each in DataFolder(folder).demonstrations()]


@pytest.mark.parametrize(
    ("path", "stops", "removed", "meaning"),
    [
        ("abefcd", None, "e", [("abcd", "d")]),
        ("abefc", "fc", "e", [("abcfc", "fc")]),
        ("abefeba", None, "e", [("abcfcba", "fa")]),  # It turned back at f, so that is a stop.
        ("abebc", None, "e", []),
        ("abefc", "ec", "e", []),
        ("abcd", None, "d", []),
        ("abcd", None, "a", []),
        ("bcfeb", None, "f", []),  # A round trip must not shrink to standing still.
    ],
)
def test_it_keeps_its_stops_or_is_set_aside_when_a_waypoint_is_removed_by_hand(
    tmp_path, caplog, path, stops, removed, meaning
):
    write_site(tmp_path, shown(path, stops), without=removed)
    assert meanings(tmp_path) == meaning
    fate = "takes a detour" if meaning else "is set aside"
    assert f"train.jsonl: line 1: waypoint {removed!r} is not in" in caplog.text and fate in caplog.text
    [problem] = check_folder(DataFolder(tmp_path), None).problems  # It may as well be a slip in the path.
    assert fate in problem
    assert meanings(write_site(tmp_path))[0][0] == path


def test_a_path_that_lists_only_some_waypoints_passes_them_all(tmp_path):
    assert meanings(write_site(tmp_path, shown("aed")))[0][0] in ("abefcd", "abebcd")


def test_a_detour_does_not_go_up_to_the_closed_lane_and_back(tmp_path):
    edit_site(write_site(tmp_path, shown("ebcd")), edits.set_closed, "b", "c", True)
    assert meanings(tmp_path) == [("efcd", "d")]


@pytest.mark.parametrize(
    ("edit", "arguments"),
    [(edits.set_closed, ("c", "d", True)), (edits.remove_waypoint, "d"), (edits.set_lanes, ("c", "d", ()))],
)
def test_what_an_edit_explains_is_a_note_and_no_problem_and_the_file_is_untouched(
    tmp_path, caplog, edit, arguments
):
    before = (write_site(tmp_path, shown("abcd")) / "train.jsonl").read_bytes()
    change = edit_site(tmp_path, edit, *arguments)
    assert "set aside" in edits.notes_on_demonstrations(change.before, change.after)[0]
    findings = check_folder(DataFolder(tmp_path), None)
    assert not findings.problems and any(
        "line 1" in note and "is set aside" in note for note in findings.notes
    )
    assert meanings(tmp_path) == [] and not caplog.text
    assert (tmp_path / "train.jsonl").read_bytes() == before
