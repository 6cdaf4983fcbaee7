"""Each kind of mistake gets one note and no problem. Sound sites get neither."""

import json
import math

import pytest

from edge_client.agents import agent_for, choose_settings
from shared.errors import InputError
from shared.navigation.results import read_results
from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.sim_bridges.data.folders import RECORD, save, site

WARD = [(0, 0), (0.4, 3.1), (3.7, 3.3), (3.9, 6.6), (7.2, 7.0), (7.1, 9.7)]
WALK = {"instruction": "Go.", "path": ["a", "b"]}


def notes_of(folder):
    findings = check_folder(folder, None, agent_for(choose_settings()).notes_about)
    assert not findings.problems
    return findings.notes


def chain(folder, positions):
    waypoints = [{"id": n, "position": at, "links": [max(n - 1, 0)]} for n, at in enumerate(positions)]
    save(folder / "waypoints/ward.json", waypoints)
    return DataFolder(folder)


def scaled(factor, heights=None):
    return [[x * factor, y * factor, *(heights or [])[n : n + 1]] for n, (x, y) in enumerate(WARD)]


@pytest.mark.parametrize(
    ("positions", "cause"),
    [
        (scaled(100), "centimetres"),
        (scaled(1000), "millimetres"),
        (scaled(39.37), "inches"),
        ([[round(x * 20) + 7, round(y * 20)] for x, y in WARD], "pixels"),
        (scaled(3.28, [0, 0, 0, 10, 10, 10]), "feet"),
        ([[11.57 + x / 74_000, 48.14 + y / 111_000] for x, y in WARD], "latitude"),
        ([[2, 2]] * 6, "6 of 6 waypoints have the same position"),
        ([*WARD[1:3], *[[0, 0]] * 4], "4 of 6 waypoints have the same position"),
        (scaled(1, [0, 0, 0, 90, 90, 90]), "a yaw"),
        (scaled(1, [0, 0, 1.57, 1.57, 1.57, 3.14]), "a yaw"),
        (scaled(1, [0.1, 1.4, -2.2, 0.3, 2.9, 2.7]), "a yaw"),
        (scaled(1, [12, 80, 171, 265, 33, 301]), "a yaw"),
        ([[x, 0, y] for x, y in WARD], "is y up"),
    ],
)
def test_positions_that_are_not_metres_are_noted_with_the_likely_cause(tmp_path, positions, cause):
    [note] = notes_of(chain(tmp_path, positions))
    assert "ward.json" in note and cause in note


@pytest.mark.parametrize(
    "positions",
    [
        scaled(0.1),
        scaled(15),
        [[0, 0], [0, 40], [30, 40], [30, 100]],
        [[500_000 + x, 5_300_000 + y] for x, y in WARD],
        [[5, 1, 0], [0, 0, 0], [0, 0, 3.5], [0, 0, 7], [0, 0, 10.5], [4, 1, 10.5]],
        [[5, 1], [0, 0], [0, 0], [0, 0], [4, 1], [4, 5]],
        scaled(1, [0, 0, 1.5, 3, 3, 3]),
    ],
    ids=["small robot", "campus", "typed", "UTM", "lift", "lift without z", "stairs"],
)
def test_sound_positions_get_no_note(tmp_path, positions):
    assert notes_of(chain(tmp_path, positions)) == []


def test_shared_names_some_captions_a_loop_of_lanes_and_other_keys_get_no_note(tmp_path):
    folder = site(
        tmp_path,
        [WALK | {"via": "a", "recorded": "Monday"}],
        a={"names": ["toilet"], "captions": ["a sink"], "one_way": ["b"], "charger": True},
        d={"names": ["toilet"], "one_way": ["a"], "name": "WC", "unit": "m"},
    )
    save(tmp_path / "errands.json", [WALK])
    (tmp_path / "train_vocab.txt").touch()
    assert notes_of(folder) == []


def test_generated_houses_get_no_note(small_houses):
    assert notes_of(DataFolder(small_houses)) == []


def test_real_data_gets_only_the_notes_that_are_true_of_it(real_data):
    assert notes_of(DataFolder(real_data / "sites/flat")) == []
    assert [note.split(":")[0] for note in notes_of(DataFolder(real_data / "r2r"))] == [
        "test",
        "viewpoints without a link",
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"b": {"links": []}}, "cannot be reached from a, nor lead there: 2, such as c"),
        ({"d": {"one_way": ["c"]}}, "cannot be reached from a: 1, such as d"),
        ({"c": {"one_way": ["d"]}}, "cannot be left for a: 1, such as d"),
        ({"c": {"links": []}}, "without a link: 1, such as d"),
        (
            {"b": {"name": "desk"}, "c": {"name": "door"}},
            "record 2: the key 'name' is ignored; did you mean 'names'",
        ),
        ({"b": {"Label": "desk"}}, "'Label' is ignored; did you mean 'names'"),
        ({"b": {"captoins": ["a desk"]}}, "did you mean 'captions'"),
        ({"b": {"oneWay": ["c"]}}, "did you mean 'one_way'"),
        ({"d": {"links": None, "neighbors": ["a"]}}, "did you mean 'links'"),
        ({"b": {"z": 3}}, "third number of 'position'"),
        ({"b": {"units": "ft"}}, "in metres"),
    ],
)
def test_a_mistake_in_the_waypoints_is_noted(tmp_path, changes, cause):
    [note] = notes_of(site(tmp_path, **changes))
    assert cause in note


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        *(
            ({key: 0}, f"{key!r} is ignored; did you mean 'heading'")
            for key in ("theta", "start_yaw", "angle")
        ),
        ({"heading_deg": 90}, "in radians"),
        ({"path_id": 1, "heading": 270}, "radians, not degrees"),
        ({"stop": "a"}, "did you mean 'stops'"),
        ({"via": "the kitchen"}, "'via' is ignored"),
        ({"path": list("ab" * 11)}, "model.max_steps=22"),
        ({"instruction": "on " * 161}, "model.max_words=161"),
    ],
)
def test_a_mistake_in_the_demonstrations_is_noted(tmp_path, keys, cause):
    [note] = notes_of(site(tmp_path, [WALK | {"heading": math.pi}, WALK | keys]))
    assert cause in note


@pytest.mark.parametrize(
    "name",
    [
        "train.xlsx",
        "R2R_val_seen.json.txt",
        "validation.jsonl",
        "demos.json",
        "waypoints/annex.csv",
        "captions/lap.json",
    ],
)
def test_a_file_that_is_passed_over_is_named(tmp_path, name):
    save(tmp_path / name, [])
    [note] = notes_of(site(tmp_path))
    assert note.startswith(f"{tmp_path / name}: ")


def test_the_flag_that_a_gap_names_fills_in_the_shortest_way(cli, tmp_path):
    site(tmp_path, [WALK | {"path": list("adb"), "stops": ["d"]}])
    assert "--fill-paths" in cli("data", "check", tmp_path, code=2).stdout
    assert json.loads(cli("data", "check", tmp_path, "--fill-paths", "--json").stdout)["problems"] == []
    [episode] = DataFolder(tmp_path, fill_paths=True).episodes("train")
    assert (episode.path, episode.stops) == (tuple("abcdcb"), ("d", "b"))


def test_a_gap_that_no_way_crosses_stays_a_problem(tmp_path):
    site(tmp_path, [WALK | {"path": list("ad")}], b={"links": []})
    [problem] = check_folder(DataFolder(tmp_path, fill_paths=True), None).problems
    assert problem.endswith("no edge from 'a' to 'd' in the graph of lab, so this demonstration is set aside")


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ({"inst_idx": 3, "planner_path": ["a"]}, "NDH"),
        ({"bboxes": [{}], "path": [["a", "b"]], "instructions": [["a lamp"]]}, "SOON"),
        ({"route_panoids": ["a"], "navigation_text": "Go."}, "Touchdown"),
    ],
)
def test_another_tasks_annotations_are_named_in_one_line(tmp_path, record, name):
    [problem] = check_folder(site(tmp_path, [record] * 9), None).problems
    assert name in problem and "not read" in problem


def test_a_sound_record_may_have_another_tasks_keys(tmp_path):
    assert notes_of(site(tmp_path, [RECORD | {"scan": "lab", "inst_idx": 3}])) == []


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ({"inst_idx": 3, "trajectory": [["a", 0, 0]]}, "NDH"),
        ({"instr_id": "3", "trajectory": {"path": [["a"]], "obj_heading": [0]}}, "SOON"),
    ],
)
def test_another_tasks_results_are_named_in_one_line(tmp_path, record, name):
    with pytest.raises(InputError, match=f"^[^\n]*{name}.* not read[^\n]*$"):
        read_results(save(tmp_path / "r.json", [record] * 9))
