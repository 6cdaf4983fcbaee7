import pytest

from shared.errors import InputError
from shared.records import Problems
from sim_bridges.data.folder import DataFolder
from tests.sim_bridges.data.folders import SAMPLES, append, own_building


def test_the_stored_sample_opens():
    folder = DataFolder(SAMPLES / "own-building-v1")
    first, second, _ = folder.episodes("train")
    assert (first.scan, first.path, first.heading, second.heading) == (
        "lab",
        ("dock", "hall", "café"),
        0,
        1.57,
    )
    # What a robot holds out hangs on this id.
    assert first.instr_id == "7317e603e7f2fd3e_0"
    assert folder.graph("lab").distance("café", "dock") == 9
    assert folder.captioned("lab").waypoints["hall"].captions[1] == "a kitchen"


def test_appended_waypoints_and_demonstrations_are_picked_up_and_ids_stay(tmp_path):
    folder = DataFolder(own_building(tmp_path))
    before, graph = folder.episodes("train"), folder.graph("lab")
    assert folder.graph("lab") is graph
    append(folder.path / "waypoints/lab.jsonl", {"id": 5, "position": [0, -2], "links": ["dock"]})
    append(folder.path / "train.jsonl", {"instruction": "Back up.", "path": ["dock", "dock", 5]})
    append(folder.path / "train.jsonl", {"instruction": "To the kitchen.", "path": before[0].path})
    *old, new, retold = folder.episodes("train")
    assert (old, new.path) == (before, ("dock", "5"))
    assert retold.instr_id == f"{before[0].path_id}_1"


def test_a_half_written_demonstration_is_reported_and_the_rest_stay_usable(tmp_path):
    folder, problems = DataFolder(own_building(tmp_path)), Problems()
    with (folder.path / "train.jsonl").open("a") as file:
        file.write('{"instruction": "Go to')
    assert len(folder.sound_episodes("train", problems)) == 3
    assert len(problems) == 1 and "line 4" in problems[0] and "cut short" in problems[0]


@pytest.mark.parametrize(
    ("file", "record", "cause"),
    [
        ("waypoints/lab", {"id": "w", "position": [1, 1], "links": ["hal"]}, "did you mean 'hall'"),
        ("waypoints/lab", {"id": "w", "position": [1, 1], "link": ["hall"]}, "did you mean 'links'"),
        ("waypoints/lab", {"id": "w", "position": [1, 1, 1]}, "z for every waypoint or for none"),
        ("waypoints/lab", {"id": "w", "position": [1]}, r"expected \[x, y\] or"),
        (
            "waypoints/lab",
            {"id": "cafe\u0301", "position": [1, 1]},
            "duplicate id 'café', first used in line 3",
        ),
        ("train", {"instruction": "Go.", "path": ["dock", "hall"], "heading": 90}, "radians, not degrees"),
        ("train", {"instruction": "Go.", "path": ["dock", "hall"], "heding": 1}, "did you mean 'heading'"),
    ],
)
def test_a_slip_is_named_with_its_line(tmp_path, file, record, cause):
    append(own_building(tmp_path) / f"{file}.jsonl", record)
    with pytest.raises(InputError, match=rf"{file}\.jsonl: line [45].*{cause}"):
        DataFolder(tmp_path / "my lab").episodes("train")
