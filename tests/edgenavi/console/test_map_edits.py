import gzip
import json
import os

import pytest

from shared.site import edits
from sim_bridges.data.folder import DataFolder
from tests.edgenavi.console.in_process import Tab, app_for, contents
from tests.sites import (
    WAYPOINTS,
    edit_site,
    name_waypoint,
    read_lines,
    write_lines,
)

EDITS = [
    ("name", {"waypoint": "b", "name": "Küche 2"}),
    ("name", {"waypoint": "a", "name": "the dock", "remove": True}),
    ("add", {"x": 1.5, "y": 2, "beside": "a"}),
    ("move", {"waypoint": "f", "x": 9, "y": -4}),
    ("link", {"a": "f", "b": "d", "way": "forward"}),
    ("link", {"a": "b", "b": "c", "way": "both", "closed": True}),
    ("remove", {"waypoint": "e"}),
]


def graph_of(folder):
    return DataFolder(folder).graph("office")


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".jsonl.gz", ".json.gz"])
def test_edits_reach_the_commands_in_the_files_own_form_and_keep_unknown_keys(tmp_path, suffix):
    text = "\n".join(map(json.dumps, WAYPOINTS)) if "jsonl" in suffix else json.dumps(WAYPOINTS, indent=1)
    pack, unpack = (gzip.compress, gzip.decompress) if ".gz" in suffix else (bytes, bytes)
    file = tmp_path / "waypoints" / f"office{suffix}"
    file.parent.mkdir()
    file.write_bytes(pack(text.replace("\n", "\r\n").encode("utf-8-sig")))
    tab = Tab(app_for(tmp_path))
    for kind, fields in EDITS:
        tab.edit(kind, **fields)
    graph = graph_of(tmp_path)
    assert graph.viewpoints == ("a", "b", "c", "d", "f", "p1") and graph.names[:2] == ((), ("Küche 2",))
    assert graph.positions[-2:, :2].tolist() == [[9, -4], [1.5, 2]] and graph.linked("p1", "a")
    assert graph.linked("f", "d") and not graph.linked("d", "f") and not graph.linked("b", "c")
    written = unpack(file.read_bytes())
    first = json.loads(written.splitlines()[0]) if "jsonl" in suffix else json.loads(written)[0]
    assert first["charger"] == {"volts": 48} and list(file.parent.iterdir()) == [file]


def test_undo_and_redo_give_back_every_byte(folder, tab):
    tab.teach("to the printer", "abe")
    seen = []
    for kind, fields in EDITS:
        seen.append(contents(folder))
        tab.edit(kind, **fields)
    last = contents(folder)
    for earlier in reversed(seen):
        tab.post("undo")
        assert contents(folder) == earlier
    assert tab.site["steps"] == {"undo": "teach", "redo": "name"}
    for _ in seen:
        tab.post("redo")
    assert contents(folder) == last


def test_a_closed_lane_reopens_in_its_own_direction_after_a_restart(folder, tab):
    tab.edit("link", a="e", b="f", way="backward", closed=True)
    tab = Tab(app_for(folder))
    assert tab.site["closed"] == [[5, 4]] and not graph_of(folder).linked("f", "e")
    tab.edit("link", a="f", b="e", way="forward")
    assert graph_of(folder).linked("f", "e") and not graph_of(folder).linked("e", "f")
    assert "closed" not in (folder / "waypoints" / "office.jsonl").read_text()


def test_a_new_waypoint_is_on_its_neighbours_floor_and_unnamed_floors_go_by_height(folder):
    file = folder / "waypoints" / "office.jsonl"
    write_lines(file, [w | {"position": [*w["position"], 3.5 * (w["id"] > "d")]} for w in WAYPOINTS])
    tab = Tab(app_for(folder))
    tab.edit("add", x=0, y=-3, beside="e")
    assert [each["floor"] for each in tab.site["waypoints"]] == ["Level 1"] * 4 + ["Level 2"] * 3
    assert read_lines(file)[-1]["position"] == [0, -3, 3.5]


@pytest.mark.parametrize("other", ["tab", "command", "editor"])
def test_neither_an_edit_nor_an_undo_overwrites_a_change_from_elsewhere(folder, tab, other):
    file = folder / "waypoints" / "office.jsonl"
    tab.edit("name", waypoint="b", name="the hall")
    if other == "tab":
        Tab(tab.app).edit("name", waypoint="f", name="the store")
    elif other == "command":
        name_waypoint(folder, "f", "the store")
    else:  # in place, with the same size and time
        stamp = file.stat()
        file.write_text(file.read_text().replace("kitchen", "canteen"))
        os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    theirs = contents(folder)
    assert "meanwhile" in tab.edit("move", 409, waypoint="f", x=0, y=9)["error"]
    assert contents(folder) == theirs
    tab.reload()
    tab.edit("move", waypoint="f", x=0, y=9)
    tab.post("undo")
    assert contents(folder) == theirs
    tab.post("undo")
    assert "the hall" not in file.read_text() and (
        "store" in file.read_text() or "canteen" in file.read_text()
    )


def site_in(folder):
    site = DataFolder(folder).read_map("office")
    return site, sorted(each.instruction for each in DataFolder(folder).demonstrations())


@pytest.mark.parametrize(("kind", "fields"), EDITS)
def test_any_edit_is_undone_and_redone_beneath_another_tabs_and_comes_back_after_an_older_copy(
    folder, kind, fields
):
    file = folder / "waypoints" / "office.jsonl"
    write_lines(
        file, [w | {"lane_rules": {"f": {"speed_limit": 0.5}}} if w["id"] == "e" else w for w in WAYPOINTS]
    )
    tab = Tab(app_for(folder))
    other = Tab(tab.app)
    other.edit("name", waypoint="d", name="room 4")
    older, theirs = file.read_bytes(), site_in(folder)
    other.post("undo")
    tab.reload()
    tab.edit(kind, **fields)
    other.post("redo")
    both = site_in(folder)
    tab.post("undo")
    assert site_in(folder) == theirs
    tab.post("redo")
    assert site_in(folder) == both and not tab.site["lost"]
    file.write_bytes(older)
    assert tab.reload()["lost"]
    tab.post("lost/restore")
    assert site_in(folder) == both and not tab.site["lost"]


@pytest.mark.parametrize("theirs", [("name", {"name": "the nook"}), ("move", {"x": 1, "y": 1})])
def test_an_undo_that_would_cost_another_tabs_edit_is_refused_and_the_step_before_it_is_next(
    folder, tab, theirs
):
    tab.edit("name", waypoint="b", name="the hall")
    tab.edit("add", x=0, y=3, beside="a")
    Tab(tab.app).edit(theirs[0], waypoint="p1", **theirs[1])
    before = contents(folder)
    assert "“add” cannot be undone" in tab.post("undo", 400)["error"] and contents(folder) == before
    assert tab.post("undo")["label"] == "name" and "p1" in graph_of(folder).index


def test_a_deliberate_change_elsewhere_is_no_loss_and_a_name_without_its_waypoint_stays_listed(folder, tab):
    file = folder / "waypoints" / "office.jsonl"
    tab.edit("move", waypoint="d", x=13, y=0)
    tab.edit("name", waypoint="f", name="the store")
    tab.teach("tea", "abc")
    file.write_text(file.read_text().replace("13.0", "14.0"))
    assert not tab.reload()["lost"]
    edit_site(folder, edits.remove_waypoint, "f")
    (folder / "train.jsonl").write_text("")
    assert tab.reload()["lost"] == ["the name “the store” of waypoint f", "the route taught for “tea”"]
    assert tab.post("lost/restore")["notes"] and len(tab.site["lost"]) == len(tab.site["demonstrations"]) == 1
    tab.post("lost/give-up")
    assert not tab.site["lost"]


def test_a_request_that_the_page_has_given_up_on_does_nothing(folder, tab):
    before = contents(folder)
    tab.client.environ_base["HTTP_EDGENAVI_DEADLINE"] = tab.client.get("/api/status").json["clock"]
    assert "too long" in tab.edit("remove", 408, waypoint="f")["error"] and contents(folder) == before


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("move", {"waypoint": "z", "x": 0, "y": 0}, "no waypoint 'z'"),
        ("move", {"waypoint": "a", "x": 1e30, "y": 0}, "$.x"),
        ("link", {"a": "a", "b": "a", "way": "both"}, "two different"),
        ("name", {"waypoint": "a", "name": " ?"}, "letters or digits"),
        ("name", {"waypoint": "a", "name": "\ud800"}, "not understood"),
        ("paint", {}, "not understood"),
    ],
)
def test_a_bad_edit_is_explained_and_changes_nothing(folder, tab, kind, fields, cause):
    before = contents(folder)
    assert cause in tab.edit(kind, 400, **fields)["error"]
    assert contents(folder) == before


def test_the_last_lane_can_be_closed_but_not_deleted_since_a_map_needs_one(folder, tab):
    for waypoint in "cdef":
        tab.edit("remove", waypoint=waypoint)
    assert "without any lane" in tab.edit("link", 400, a="a", b="b", way="none")["error"]
    tab.edit("link", a="a", b="b", way="both", closed=True)
    assert graph_of(folder).neighbours == ((), ())


def test_a_file_that_is_damaged_is_named_and_left_alone_until_it_is_mended(folder, tab):
    file = folder / "waypoints" / "office.jsonl"
    sound = file.read_text()
    file.write_text(sound + "{oops\n")
    assert f"{file}: line 7" in tab.reload()["problems"][0]
    tab.edit("remove", 400, waypoint="f")
    assert file.read_text().endswith("{oops\n")
    file.write_text(sound)
    assert not tab.reload()["problems"] and len(tab.site["waypoints"]) == 6


def test_an_edit_and_its_undoing_follow_a_link_and_keep_the_files_permissions(tab, folder, tmp_path):
    link = folder / "waypoints" / "office.jsonl"
    link.symlink_to(kept := link.rename(tmp_path / "shared.jsonl"))
    kept.chmod(0o660)
    tab.edit("name", waypoint="b", name="the hall")
    assert read_lines(kept)[1]["names"] == ["the hall"]
    tab.post("undo")
    assert link.is_symlink() and read_lines(kept) == WAYPOINTS and kept.stat().st_mode & 0o777 == 0o660
