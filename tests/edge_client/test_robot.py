import json
import shutil
from pathlib import Path

import pytest

from edge_client.robot import Robot
from edge_client.training_data import TrainingData, choose_scan
from edge_client.turn import PersonalState, Turn, problem_of
from shared.errors import InputError
from shared.settings.choices import changed
from shared.settings.schema import Settings
from sim_bridges.data.folder import DataFolder
from sim_bridges.generated.folder import write_houses


@pytest.fixture
def building(tmp_path):
    return DataFolder(
        shutil.copytree(Path(__file__).parents[1] / "samples/own-building-v1", tmp_path / "lab")
    )


def test_new_demonstrations_are_picked_up_and_a_bad_edit_leaves_the_last_good_ones(building, caplog):
    source, file = TrainingData(building, [choose_scan(building, None)]), building.path / "train.jsonl"
    before, houses = source(Settings())
    with file.open("a") as demonstrations:
        print(
            json.dumps({"instruction": "Go on.", "path": before[0].path, "heading": 0}), file=demonstrations
        )
    after, same_houses = source(Settings())
    assert len(after) == len(before) + 1 and same_houses["lab"] is houses["lab"]

    with file.open("a") as demonstrations:
        demonstrations.write('{"instruction": "Half a li')
    assert source(Settings()) == (after, same_houses)
    assert "train.jsonl" in caplog.text and "cut short" in caplog.text


@pytest.mark.parametrize(
    ("change", "problem"), [({"features.kind": "image"}, "features"), ({"method": "all-layers"}, "method")]
)
def test_a_run_that_does_not_fit_the_robot_gives_its_own_reason_code(building, change, problem):
    pytest.importorskip("torch")
    settings, source = changed(Settings(), change), TrainingData(building, ["lab"])
    with pytest.raises(InputError) as caught:
        source(settings)
        Robot(source).take_turn(Turn(settings, "lab", 1, {}), PersonalState())
    assert problem_of(caught.value) == problem


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "house01, house02; give --scan"),
        (["--scan", "house03"], "has no episode in house03"),
        (["--scan", "house01", "--pin", "critc"], "did you mean 'critic'?"),
    ],
)
def test_join_refuses_a_mistake_before_it_connects(cli, tmp_path, flags, complaint):
    write_houses(tmp_path / "data", houses=2, unseen=1, paths=4, seed=0)
    places = "--broker", "mqtt://127.0.0.1", "--data", tmp_path / "data", "--state", tmp_path / "state"
    assert complaint in cli("join", *places, *flags, code=2).stderr
    assert not (tmp_path / "state").exists()


def test_demonstrations_past_envdrops_limits_are_noted_once(building, caplog):
    source = TrainingData(building, ["lab"])
    source(changed(Settings(), {"agent": "planner", "model.max_words": 3}))
    assert not caplog.text
    source = TrainingData(building, ["lab"])
    for _ in range(2):
        source(changed(Settings(), {"model.max_steps": 1, "model.max_words": 3}))
    assert [record.levelname for record in caplog.records] == ["WARNING"] * 2
    assert "model.max_steps=3" in caplog.text and "model.max_words" in caplog.text


def test_the_digest_follows_demonstrations_names_and_captions_but_not_a_save_or_a_broken_edit(
    tmp_path, building
):
    source, digests = TrainingData(building, ["lab"]), []
    train, waypoints = building.path / "train.jsonl", building.map_file("lab")
    lines = train.read_text().splitlines(keepends=True)
    for text in ("".join(lines), "\n".join(lines), "".join(lines) + "{", "".join(lines[1:])):
        train.write_text(text)
        digests.append(source.digest())
    waypoints.write_text(waypoints.read_text().replace('"id"', '"names": ["the den"], "id"', 1))
    assert digests[0] == digests[1] == digests[2] != digests[3] != source.digest()

    write_houses(tmp_path / "data", houses=2, unseen=0, paths=4, seed=0)
    source = TrainingData(DataFolder(tmp_path / "data"), ["house01"])
    digest, house = source.digest(), source(Settings())[1]["house01"]
    for scan in ("house02", "house01"):
        assert (source.digest(), source(Settings())[1]["house01"]) == (digest, house)
        captions = tmp_path / f"data/captions/{scan}.json"
        captions.write_text(captions.read_text().replace("wall", "aquarium"))
    assert source.digest() != digest and "aquarium" in str(source(Settings())[1]["house01"].site.captions)


@pytest.mark.parametrize("file", ["train.jsonl", "waypoints/lab.jsonl"])
def test_data_that_cannot_be_read_is_a_fault_until_it_is_mended_though_no_turn_is_taken(building, file):
    pytest.importorskip("torch")
    robot, sound, faults = Robot(TrainingData(building, ["lab"])), (building.path / file).read_text(), []
    for text in (sound, "{not JSON}\n" + sound, sound):
        (building.path / file).write_text(text)
        robot.digest()
        faults.append(robot.health().faults)
    assert faults == [set(), {"data_unreadable"}, set()]
