import json
import os
import shutil

import pytest

from coordinator.run import create_run
from edge_client.runtime.bundle import read_bundle
from edge_client.runtime.running import Runner
from edgenavi.runs import export_model
from shared.errors import InputError
from tests.edge_client.export.trained import trained_model
from tests.sim_bridges.data.folders import save


@pytest.fixture
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


@pytest.fixture
def plain_install(tmp_path):
    """An environment in which the `train` extra cannot be found or imported."""
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(torch=None, onnx=None)")
    return {"env": {**os.environ, "PYTHONPATH": str(tmp_path)}}


def test_export_writes_a_runs_global_model(cli, model, tmp_path):
    create_run(tmp_path / "run", model.settings, model.weights)
    done = cli("export", tmp_path / "run", "--out", tmp_path / "new" / "bundle", "--json")
    assert (json.loads(done.stdout)["graphs"], done.stderr) == (["encode", "step"], "")
    assert read_bundle(tmp_path / "new" / "bundle") == read_bundle(model.bundle)


def test_export_without_torch_names_the_extra(cli, model, tmp_path, plain_install):
    create_run(tmp_path / "run", model.settings, model.weights)
    done = cli("export", tmp_path / "run", "--out", tmp_path / "bundle", code=3, **plain_install)
    assert "'train' extra" in done.stderr


def test_export_refuses_what_is_no_model_and_an_encoder_for_captions(model, tmp_path):
    with pytest.raises(InputError, match="holds no model"):
        export_model(tmp_path, tmp_path / "bundle")
    create_run(tmp_path / "run", model.settings, model.weights)
    with pytest.raises(InputError, match="takes no image features"):
        export_model(tmp_path / "run", tmp_path / "bundle", encoder="any")


def test_run_needs_no_torch_and_score_agrees_with_its_metrics(cli, model, tmp_path, plain_install):
    split, results = ("--data", model.data, "--split", "val_seen", "--json"), tmp_path / "results.json"
    metrics = json.loads(cli("run", model.bundle, *split, "--out", results, **plain_install).stdout)
    assert list(metrics) == ["episodes", "sr", "spl", "osr", "cls", "ndtw", "sdtw", "ne", "tl", "exact"]
    assert metrics["sr"] > 0
    assert json.loads(cli("score", results, *split).stdout) == {**metrics, "missing": 0, "extra": 0}


def test_a_split_without_goals_gives_trajectories_and_no_metrics(cli, model, tmp_path):
    data = shutil.copytree(model.data, tmp_path / "data")
    episode = model.episodes("val_seen")[0]
    record = {"path_id": 1, "scan": episode.scan, "path": episode.path[:1], "heading": episode.heading}
    (data / "R2R_test.json").write_text(json.dumps([{**record, "instructions": [episode.instruction]}]))
    done = cli("run", model.bundle, "--data", data, "--split", "test", "--out", data / "out.json", "--json")
    assert json.loads(done.stdout) == {"episodes": 1}
    assert "no goals" in done.stderr
    assert json.loads((data / "out.json").read_text())[0]["trajectory"][0][0] == episode.path[0]


def test_one_instruction_by_hand_walks_as_it_does_in_its_split(cli, model):
    episode = model.episodes("val_seen")[0]
    where = ("--data", model.data, "--scan", episode.scan, "--start", episode.path[0])
    command = (
        "run",
        model.bundle,
        *where,
        "--heading",
        episode.heading,
        "--instruction",
        episode.instruction,
    )
    poses = Runner(model.bundle, model.data).run([episode]).trajectories[episode.instr_id]
    assert json.loads(cli(*command, "--json").stdout)["trajectory"] == list(map(list, poses))
    rows = [line.split() for line in cli(*command).stdout.splitlines() if line.rstrip().endswith("%")]
    assert [row[0] for row in rows] == [viewpoint for viewpoint, _, _ in poses]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "either --split"),
        (("--split", "x", "--out", "."), "is a folder"),
        (("--instruction", "go"), "go together"),
        (("--split", "x", "--start", "y"), "together"),
    ],
)
def test_run_refuses_flags_that_do_not_fit_together(cli, flags, message):
    assert message in cli("run", "bundle", "--data", "data", *flags, code=2).stderr


def test_run_names_what_it_cannot_find(model):
    runner = Runner(model.bundle, model.data)
    seen, unseen = sorted(model.houses)
    for attempt, message in [
        (lambda: Runner(model.data, model.data), "is not a bundle"),
        (lambda: Runner(model.bundle, model.data, "matersim"), "did you mean 'mattersim'"),
        (lambda: Runner(model.bundle, model.data, scenes=model.data), "only for --sim habitat"),
        (lambda: runner.episodes("val_seen", [unseen]), f"no episodes in {unseen}"),
        (lambda: runner.try_instruction("go", [], "a", 0), "give --scan"),
        (lambda: runner.try_instruction("go", [seen], "nowhere", 0), "no such viewpoint"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


def test_run_fills_in_paths_and_notes_those_past_the_step_limit(cli, model, tmp_path):
    hall = [
        {"id": n, "position": [0, n], "links": [max(n - 1, 0)], "captions": ["a hall"]} for n in range(41)
    ]
    save(tmp_path / "waypoints/hall.json", hall)
    save(tmp_path / "val_seen.json", [{"instruction": "Go to the end.", "path": [0, 40]}])
    done = cli("run", model.bundle, "--data", tmp_path, "--split", "val_seen", "--fill-paths")
    assert "model.max_steps=41" in done.stderr
