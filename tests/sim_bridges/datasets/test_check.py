import json

from sim_bridges.data.folder import DataFolder
from sim_bridges.datasets.check import check_folder
from tests.sim_bridges.data.folders import RECORD, SAMPLES, row_house, save


def test_check_lists_every_problem_of_every_file_at_once(cli, tmp_path):
    broken = [RECORD | {"path_id": 10 + n, "path": ["a", f"q{n}"]} for n in range(7)]
    row_house(tmp_path, [RECORD, RECORD, *broken, RECORD | {"path_id": 1, "instructions": ["", "Go."]}])
    save(tmp_path / "captions/row.json", {"a": ["a sofa"], "b": ["a bed"]})
    save(tmp_path / "connectivity/bad_connectivity.json", [{"image_id": "a"}])
    (tmp_path / "R2R_val_seen.json").write_text("[{")
    found = json.loads(cli("data", "check", tmp_path, "--json", code=2).stdout)
    causes = ["'included' is missing", "duplicate id", "is empty", *(f"'q{n}'" for n in range(7))]
    causes += ["cut short", "viewpoint c: has no list of captions"]
    assert all(cause in problem for cause, problem in zip(causes, found["problems"], strict=True))
    assert found["splits"]["train"] == {"file": "R2R_train.json", "episodes": 3, "paths": 2, "houses": 1}


def test_a_sound_folder_passes(cli):
    done = cli(
        "data", "check", SAMPLES / "own-building-v1", "--features", SAMPLES / "features-v1/lab.features"
    )
    assert "Problems: none" in done.stdout and "note" not in done.stdout


def test_a_feature_file_of_other_houses_is_a_problem(tmp_path):
    [problem] = check_folder(
        DataFolder(row_house(tmp_path)), str(SAMPLES / "features-v1/lab.features")
    ).problems
    assert "scan row: 3 of 3 viewpoints have no features" in problem


def test_leaks_and_unused_files_are_noted(tmp_path):
    row_house(tmp_path)
    for name in ("R2R_val_unseen.json", "R2R_train_enc.json"):
        save(tmp_path / name, [RECORD])
    findings = check_folder(DataFolder(tmp_path), None)
    notes = ["R2R_train_enc.json: not used", "no captions", "flatters its scores: 2", "in train too: row"]
    assert all(part in note for part, note in zip(notes, findings.notes, strict=True))
    assert not findings.problems
