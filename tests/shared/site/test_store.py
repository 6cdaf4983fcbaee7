import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import ConflictError, InputError, StorageError
from shared.navigation.episode import Episode
from shared.records import Problems
from shared.site import edits, patches
from shared.site.store import SiteStore
from tests.sites import WAYPOINTS, edit_site, name_waypoint, read_lines, write_lines, write_site


def lesson(text, path="ab", **keys):
    return {"instruction": text, "path": list(path), **keys}


def taught(folder):
    problems = Problems()
    found = SiteStore(folder).read_demonstrations("office", problems)
    assert not problems
    return {each.taught.instruction: each for each in found}


def teach(folder, text):
    return edit_site(folder, edits.teach, Episode("", "", "office", text, ("a", "b"), 0.0))


def forget(folder, text):
    return edit_site(folder, edits.forget, taught(folder)[text].key)


@pytest.fixture
def array(tmp_path):
    waypoints = [
        {"id": 1, "position": [0, 0], "links": [2], "names": "Lab", "dock": {"side": "left"}},
        {"id": 2, "position": ["3", 0], "floor": 1.5},
    ]
    (tmp_path / "waypoints").mkdir()
    (tmp_path / "waypoints/lab.json").write_text(json.dumps(waypoints, indent=2), "utf-8-sig", newline="\r\n")
    return tmp_path / "waypoints/lab.json", waypoints


def test_an_edit_keeps_the_files_form_and_all_that_it_does_not_change(tmp_path, array):
    file, (first, second) = array
    name_waypoint(tmp_path, "1", " the  bench ", "lab")
    assert json.loads(file.read_text()) == [first | {"names": ["lab", "the bench"]}, second]
    edit_site(tmp_path, edits.remove_names, "1", ["LAB", "the bench"])
    assert "names" not in json.loads(file.read_text())[0]


def test_a_name_that_another_waypoint_has_gets_a_note(tmp_path, array):
    site = name_waypoint(tmp_path, "2", "lab").after
    assert "'1' is called 'Lab' too" in edits.notes_on_names(site, "2", ["lab"])[0]


@pytest.mark.parametrize(
    ("waypoint", "name"), [("3", "lab"), ("1", " "), ("1", "a\x1b[2J"), ("1", "a" * 201)]
)
def test_a_bad_waypoint_or_name_changes_nothing(tmp_path, array, waypoint, name):
    before = array[0].read_bytes()
    with pytest.raises(InputError):
        name_waypoint(tmp_path, waypoint, name)
    assert array[0].read_bytes() == before


def test_what_an_editor_saves_during_an_edit_is_kept_too(tmp_path):
    file, saves = write_site(tmp_path) / "waypoints/office.jsonl", ["canteen"]

    def edit(site):
        if saves:
            file.write_text(file.read_text().replace("kitchen", saves.pop()))
        return edits.add_names(site, "f", ["the shed"])

    SiteStore(tmp_path).edit("office", edit)
    assert {"the canteen", "the shed"} <= {
        name for each in read_lines(file) for name in each.get("names", ())
    }


def test_captions_in_a_file_of_their_own_stay_there(tmp_path):
    write_lines(write_site(tmp_path) / "captions/office.json", [{"a": ["a charger"]}])
    name_waypoint(tmp_path, "b", "the hall")
    assert SiteStore(tmp_path).read_captioned("office").waypoints["a"].captions == ("a charger",)
    assert read_lines(tmp_path / "waypoints/office.jsonl")[0] == WAYPOINTS[0]


def test_a_removed_waypoints_names_and_keys_are_kept(tmp_path):
    edit_site(write_site(tmp_path), edits.remove_waypoint, "a")
    assert read_lines(tmp_path / "maps/office.removed.jsonl") == [WAYPOINTS[0]]


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
@pytest.mark.parametrize("ends_in_one", [True, False])
@pytest.mark.parametrize("gone", ["één", "two", "three"])
def test_a_deleted_demonstration_leaves_the_same_file_as_valid_lines(
    tmp_path, start, line_break, ends_in_one, gone
):
    texts, file = ["één", "two", "three"], write_site(tmp_path) / "train.jsonl"
    lines = line_break.join(json.dumps(lesson(text), ensure_ascii=False) for text in texts)
    file.write_bytes((start + lines + line_break * ends_in_one).encode())
    inode = file.stat().st_ino
    forget(tmp_path, gone)
    teach(tmp_path, "four")
    expected = [*(text for text in texts if text != gone), "four"]
    assert [json.loads(line)["instruction"] for line in file.read_bytes().splitlines()] == expected
    assert list(taught(tmp_path)) == expected and file.stat().st_ino == inode


@given(st.lists(st.sampled_from(["teach", "first", "last", "log"]), max_size=8))
def test_undoing_any_edits_keeps_what_a_logger_wrote_between_them(steps):
    with tempfile.TemporaryDirectory() as name:
        folder = write_site(Path(name), [lesson("one"), lesson("two")])
        done, expected = [], ["one", "two"]
        with (folder / "train.jsonl").open("a", buffering=1) as log:
            for number, step in enumerate(steps):
                if step == "log":
                    print(json.dumps(lesson(f"logged {number}")), file=log)
                    expected.append(f"logged {number}")
                elif step == "teach":
                    done.append(teach(folder, f"taught {number}"))
                elif now := list(taught(folder)):
                    done.append(forget(folder, now[0 if step == "first" else -1]))
        for edited in reversed(done):
            SiteStore(folder).revert(edited.change)
        assert list(taught(folder)) == expected
        assert [each["instruction"] for each in read_lines(folder / "train.jsonl")] == expected


def test_one_of_a_records_instructions_goes_without_moving_the_others(tmp_path):
    write_site(tmp_path, [{"instructions": ["one", "two"], "path": ["a", "b"], "by": "x"}, lesson("three")])
    forget(tmp_path, "one")
    assert list(taught(tmp_path)) == ["two", "three"] and read_lines(tmp_path / "train.jsonl")[0]["by"] == "x"


def test_nothing_is_appended_in_the_middle_of_another_programs_line(tmp_path, monkeypatch):
    monkeypatch.setattr(patches, "_WAITS", 1)
    with (write_site(tmp_path, [lesson("one")]) / "train.jsonl").open("a") as log:
        print('{"instruction": "two", ', end="", file=log, flush=True)
        with pytest.raises(StorageError, match="last line is cut short"):
            teach(tmp_path, "three")
        print('"path": ["a", "b"]}', file=log)
    teach(tmp_path, "three")
    assert list(taught(tmp_path)) == ["one", "two", "three"]


def test_an_edit_is_not_undone_over_a_later_change_to_the_same_file(tmp_path):
    edited = name_waypoint(write_site(tmp_path), "b", "the hall")
    later = name_waypoint(tmp_path, "f", "the shed").after
    with pytest.raises(ConflictError):
        SiteStore(tmp_path).revert(edited.change)
    assert SiteStore(tmp_path).read_map("office") == later
