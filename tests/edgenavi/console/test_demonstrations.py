import gzip
import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from sim_bridges.data.folder import DataFolder
from tests.edgenavi.console.in_process import Tab, app_for, contents
from tests.sites import (
    WAYPOINTS,
    read_lines,
    write_lines,
)

TAUGHT = [
    {"instruction": "to the lab", "path": list("abcd"), "by": "Kim"},
    {"instruction": "print, then tea", "path": list("abebc"), "stops": ["e", "c"]},
    {"instruction": "to the hall", "path": list("ab")},
]
LANES = [(waypoint["id"], other) for waypoint in WAYPOINTS for other in waypoint.get("links", ())]


def paths(folder):
    """As the commands read them."""
    return ["".join(episode.path) for episode in DataFolder(folder).demonstrations()]


def tab_with(folder, records, name="train.jsonl"):
    write_lines(folder / name, records)
    return Tab(app_for(folder, "office"))


def test_teaching_appends_and_the_same_lesson_again_only_becomes_the_newest(folder, tab):
    for instruction, route, stops in [("tea", "abc", "c"), ("post", "abeba", "ea"), ("tea", "abc", "c")]:
        tab.teach(instruction, route, stops)
    errand, tea = DataFolder(folder).demonstrations()
    assert (errand.stops, errand.heading, tea.instruction, tea.path) == (("e", "a"), 0.5, "tea", tuple("abc"))


def test_editing_keeps_unknown_keys_and_a_records_other_instructions_in_a_gzipped_array(folder):
    records = [TAUGHT[0], {"instructions": ["one", "two"], "path": ["a", "b", "e"], "via": "b", "by": "Lee"}]
    (folder / "train.json.gz").write_bytes(gzip.compress(json.dumps(records).encode()))
    tab = Tab(app_for(folder))
    tab.teach("deux", "abc", replaces=tab.listed(2))
    tab.edit("forget", demonstration=tab.listed(0))
    assert json.loads(gzip.decompress((folder / "train.json.gz").read_bytes())) == [
        records[1] | {"instructions": ["one"]},
        {"instruction": "deux", "path": list("abc"), "by": "Lee", "heading": 0.5, "scan": "office"},
    ]


def test_an_edit_that_began_before_someone_else_edited_the_same_one_is_a_conflict(folder):
    tab = tab_with(folder, TAUGHT)
    opened = tab.listed(0)
    write_lines(folder / "train.jsonl", [TAUGHT[0] | {"instruction": "to the big lab"}])
    tab.reload()
    tab.teach("to the lab, please", "abcd", status=409, replaces=opened)


def test_a_route_that_cannot_be_driven_is_not_taught(tab):
    assert "no edge from 'a' to 'c'" in tab.teach("go", "ac", status=400)["error"]
    assert "in their order" in tab.teach("go", "abcd", "cbd", status=400)["error"]
    assert "instruction" in tab.teach(" ! ", "ab", status=400)["error"]
    assert tab.post("way", json={"through": ["a", "e", "d"]})["route"][:3] == list("abe")


def test_closing_a_lane_gives_detours_through_the_same_stops_until_it_reopens(folder):
    tab = tab_with(folder, TAUGHT)
    [note] = tab.edit("link", a="b", b="c", way="both", closed=True)["notes"]
    assert "detour: 2" in note and paths(folder) == ["abefcd", "abefc", "ab"]
    assert [each["state"] for each in tab.site["demonstrations"]] == ["detour", "detour", "taught"]
    Tab(app_for(folder)).edit("link", a="b", b="c", way="both")
    assert read_lines(folder / "train.jsonl") == TAUGHT


def test_one_with_no_way_left_is_set_aside_and_comes_back_older_than_what_was_taught_since(folder):
    tab = tab_with(folder, TAUGHT)
    assert "set aside" in tab.edit("link", a="c", b="d", way="both", closed=True)["notes"][0]
    assert paths(folder) == ["abebc", "ab"] and tab.site["demonstrations"][0]["state"] == "aside"
    tab.teach("to the lab", "abc")
    tab.edit("link", a="c", b="d", way="both")
    assert paths(folder) == ["abcd", "abebc", "ab", "abc"]


def test_deleting_a_goal_leaves_a_sound_folder_in_every_split_and_its_id_is_not_given_out_again(folder, cli):
    tab = Tab(app_for(folder))
    assert tab.edit("add", x=0, y=3, beside="a")["added"] == "p1"
    write_lines(folder / "val_seen.jsonl", [{"instruction": "up", "path": ["b", "a", "p1"]}])
    tab.reload()
    tab.teach("up", ["a", "p1"])
    tab.edit("remove", waypoint="p1")
    cli("data", "check", folder)
    assert sum(b'"up"' in content for content in contents(folder).values()) == 2
    assert tab.edit("add", x=9, y=9, beside="a")["added"] == "p2"


def test_another_sites_demonstrations_and_unreadable_lines_are_never_touched(folder):
    write_lines(folder / "waypoints" / "annex.jsonl", WAYPOINTS)
    tab = tab_with(folder, [TAUGHT[0] | {"scan": "annex"}])
    assert not tab.edit("remove", waypoint="d")["notes"] and not tab.site["demonstrations"]
    (folder / "train.jsonl").write_text(json.dumps(TAUGHT[2] | {"scan": "office"}) + "\n{oops\n")
    assert "line 2" in tab.reload()["problems"][0] and tab.site["waypoints"]
    tab.teach("tea", "abc")
    assert (folder / "train.jsonl").read_text().splitlines()[:2] == [
        json.dumps(TAUGHT[2] | {"scan": "office"}),
        "{oops",
    ]


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from(LANES), unique=True, max_size=5).flatmap(
        lambda s: st.tuples(st.just(s), st.permutations(s))
    )
)
def test_lanes_closed_and_reopened_in_any_order_lose_nothing_and_never_break_the_folder(orders):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_lines(folder / "waypoints" / "office.jsonl", WAYPOINTS)
        tab = tab_with(folder, TAUGHT)
        for closed, lanes in zip((True, False), orders, strict=True):
            for a, b in lanes:
                tab.edit("link", a=a, b=b, way="both", closed=closed)
                states = [each["state"] for each in tab.site["demonstrations"]]
                assert len(paths(folder)) + states.count("aside") == len(TAUGHT)
        assert read_lines(folder / "train.jsonl") == TAUGHT
