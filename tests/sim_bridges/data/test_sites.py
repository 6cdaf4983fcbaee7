"""What a robot's own site may hold: names, one-way lanes, some captions, and errands."""

import numpy as np
import pytest

from shared.errors import InputError
from shared.settings.schema import FeatureSettings
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from sim_bridges.features.captions import caption_views
from sim_bridges.features.source import load_house
from tests.sim_bridges.data.folders import save, site

CAPTIONS = FeatureSettings(kind="captions")


def test_names_are_kept_in_any_script_and_alone_or_in_a_list(tmp_path):
    names = {
        "a": {"names": "the  dock "},
        "b": {"names": ["厨房", "cafe\u0301", "café", "", 101], "floor": 2},
    }
    graph = site(tmp_path, **names).graph("lab")
    assert graph.names == (("the dock",), ("厨房", "café", "101"), (), ())
    assert graph.floors == ("", "2", "", "")


def test_a_one_way_lane_overrides_a_link_and_two_of_them_make_one(tmp_path):
    graph = site(tmp_path, b={"one_way": ["a"]}, c={"one_way": "d"}, d={"one_way": ["c", "d"]}).graph("lab")
    assert graph.neighbours == ((), (0, 2), (1, 3), (2,))
    assert (graph.distance("d", "a"), graph.distance("a", "d")) == (12, np.inf)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"one_way": ["cc"]}, r"one_way\[0\]: there is no waypoint 'cc'; did you mean 'c'"),
        ({"one_way": True}, "one_way: expected an id"),
        ({"names": [["desk"]]}, r"names\[0\]: expected text"),
        ({"names": ["x" * 1001]}, "at most 100 names"),
    ],
)
def test_a_wrong_name_or_lane_is_refused_with_its_place(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"lab.json: record 2.*{cause}"):
        site(tmp_path, b=change).graph("lab")


def test_a_demonstration_may_not_go_against_a_lane(tmp_path):
    folder = site(tmp_path, [{"instruction": "Go.", "path": ["b", "a"]}], a={"one_way": ["b"]})
    assert folder.episodes("train") == []
    assert "from 'b' to 'a' goes against a one-way lane" in check_folder(folder, None).problems[0]


def test_a_waypoint_without_captions_shows_nothing(tmp_path):
    house = load_house(
        site(tmp_path, a={"captions": ["a sofa", "a bed"]}, b={"captions": []}), "lab", CAPTIONS
    )
    assert list(house.site.captions) == [("a sofa", "a bed"), (), (), ()]
    np.testing.assert_array_equal(house.views[0], caption_views(["a sofa", "a bed"], CAPTIONS.width))
    assert [views.any() for views in house.views] == [True, False, False, False]


def test_a_site_of_waypoints_alone_is_sound_but_not_for_an_agent_that_needs_captions(tmp_path):
    folder = site(tmp_path)
    findings = check_folder(folder, None)
    assert (findings.problems, findings.notes, folder.demonstrations()) == ([], [], [])
    assert list(load_house(folder, "lab", CAPTIONS, needs_captions=False).site.captions) == [()] * 4
    with pytest.raises(InputError, match="has no captions of lab"):
        load_house(folder, "lab", CAPTIONS)


@pytest.mark.parametrize(
    ("keys", "stops"),
    [
        ({"stops": ["a", "d", "c"]}, ("a", "d", "c", "b")),
        ({"stops": ["d", "b"]}, ("d", "b")),
        ({"stops": ["b", "d", "b"]}, ("b", "d", "b")),
        ({"via": "d"}, ("d", "b")),
        ({"via": "joystick"}, ("b",)),
    ],
)
def test_an_errand_has_its_stops_with_the_goal_last(tmp_path, keys, stops):
    [episode] = site(tmp_path, [{"instruction": "Go.", "path": list("abcdcb"), **keys}]).demonstrations()
    assert episode.stops == stops


def test_stops_out_of_order_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"stops\[1\]: 'a' is not on the path after the stop before it"):
        site(tmp_path, [{"instruction": "Go.", "path": list("abc"), "stops": ["b", "a"]}]).demonstrations()


def reverie(**keys):
    return {"scan": "lab", "heading": 0, "path": ["a", "b"], "instructions": ["Dust.", "Wipe."]} | keys


@pytest.mark.parametrize(
    ("records", "ids"),
    [
        ([reverie(id=f"4_{n}", path_id=4, objId=n) for n in (0, 9)], ["4_0_0", "4_0_1", "4_9_0", "4_9_1"]),
        ([reverie(path_id=4, objId=9)], ["4_9_0", "4_9_1"]),
        ([reverie(id=n, path=["a"]) for n in ("7", 8)], ["7_0", "7_1", "8_0", "8_1"]),
        ([reverie(id="mine", path_id=4)], ["4_0", "4_1"]),
    ],
    ids=["published", "DUET", "test split", "not REVERIE"],
)
def test_reverie_episodes_have_their_own_ids(tmp_path, records, ids):
    save(tmp_path / "REVERIE_train.json", records)
    assert [episode.instr_id for episode in site(tmp_path).episodes("train")] == ids


@pytest.mark.parametrize(
    ("graphs", "annotations", "data"),
    [
        ("r2r", "reverie", "reverie"),
        ("R2R", "REVERIE/annotations", "REVERIE"),
        ("datasets/R2R", "datasets/REVERIE/annotations", "."),
        (".", "reverie", "."),
        (".", "reverie", "reverie"),
        (".", "tasks/REVERIE/data_v2", "."),
    ],
)
def test_reverie_is_read_beside_the_graphs(tmp_path, graphs, annotations, data):
    site(tmp_path / graphs)
    save(tmp_path / graphs / "captions/lab.json", {"a": ["a sofa"]})
    save(tmp_path / annotations / "REVERIE_train.json", [reverie(id="4_9", path_id=4, objId=9)])
    folder = DataFolder(tmp_path / data)
    assert (len(folder.episodes("train")), folder.captioned("lab").waypoints["a"].captions) == (
        2,
        ("a sofa",),
    )


def test_r2r_is_read_where_both_are_present(tmp_path):
    save(tmp_path / "R2R_train.json", [reverie(path_id=1)])
    save(tmp_path / "REVERIE_train.json", [reverie(id="4_9", path_id=4, objId=9)])
    folder = site(tmp_path)
    assert [folder.episodes(split)[0].instr_id for split in ("train", "REVERIE_train")] == ["1_0", "4_9_0"]
