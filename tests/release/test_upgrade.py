"""What the first release made goes on under today's code, bit for bit."""

import base64
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import safetensors.numpy

from tests.release.commands import SCANS, Fleet, wait_for

pytest.importorskip("torch")
pytestmark = pytest.mark.timeout(900)

# One round of warm-up, then plain turns and turns that select and fuse.
SMALL = ["model.hidden=16", "model.word_width=8", "features.width=32", "personal.place_memory=512"]
SMALL += ["personal.warmup_share=0.25", "personal.threshold=0", "personal.plain_share=0.3"]
SETTINGS = ["--rounds", 4, "--min-clients", 2, *(f"--set={setting}" for setting in SMALL)]


class Stages(NamedTuple):
    """One run of the release, as folders that hold the run and its robots' states."""

    new: Path
    midway: Path
    done: Path
    sha256: str


@pytest.fixture(scope="module")
def made(release, houses, tmp_path_factory):
    new, midway, done = (tmp_path_factory.mktemp("made") / stage for stage in Stages._fields[:3])
    release("coordinator", "init", new / "run", *SETTINGS)
    shutil.copytree(new, done)
    # The coordinator cannot write this model, so it ends with round 3 open and its updates spooled.
    obstacle = done / "run/models/000003.safetensors"
    obstacle.mkdir()
    with Fleet(done, houses) as fleet:
        robots = [fleet.join(release, scan) for scan in SCANS]
        wait_for(fleet.serve(release), code=5)
        obstacle.rmdir()
        shutil.copytree(done, midway)
        wait_for(fleet.serve(release), *robots)
    assert release.json("coordinator", "status", midway / "run")["round"] == 2
    return Stages(new, midway, done, release.json("coordinator", "status", done / "run")["model_sha256"])


def stored_tensors(state):
    tensors = safetensors.numpy.load_file(state / "state.safetensors")
    return {name: tensor.tobytes() for name, tensor in tensors.items()}


@pytest.mark.parametrize("stage", ["new", "midway"])
def test_a_run_of_the_release_ends_at_its_own_model(made, today, houses, tmp_path, stage):
    shutil.copytree(getattr(made, stage), tmp_path, dirs_exist_ok=True)
    with Fleet(tmp_path, houses) as fleet:
        wait_for(*[fleet.join(today, scan) for scan in SCANS], fleet.serve(today))
    status = today.json("coordinator", "status", fleet.run)
    assert (status["state"], status["model_sha256"]) == ("done", made.sha256)
    for scan in SCANS:
        expected = stored_tensors(made.done / scan)
        assert any(name.startswith("fusion/") for name in expected)
        assert stored_tensors(tmp_path / scan) == expected


def walks(version, bundle, houses, *flags):
    out = bundle.with_suffix(".json")
    version("run", bundle, "--data", houses, "--split", "train", "--scan", SCANS[0], "--out", out, *flags)
    return [(record["instr_id"], record["trajectory"]) for record in json.loads(out.read_text())]


def test_a_bundle_and_a_state_of_the_release_walk_as_before(made, release, today, houses, tmp_path):
    release("export", made.done / SCANS[0], "--out", tmp_path / "old")
    today("export", made.done / SCANS[0], "--out", tmp_path / "new")
    expected = walks(release, tmp_path / "old", houses)
    assert any(len(trajectory) > 1 for _, trajectory in expected)
    assert walks(today, tmp_path / "old", houses) == expected
    assert walks(today, tmp_path / "new", houses) == expected


def test_a_feature_file_of_the_release_walks_as_before(release, today, houses, tmp_path):
    random, table = np.random.default_rng(0), tmp_path / "views.tsv"
    viewpoints = json.loads((houses / f"connectivity/{SCANS[0]}_connectivity.json").read_text())
    with table.open("w") as file:
        for viewpoint in viewpoints:
            views = base64.b64encode(random.random((36, 8), np.float32)).decode()
            print(SCANS[0], viewpoint["image_id"], 640, 480, 60, views, sep="\t", file=file)
    release("coordinator", "init", tmp_path / "run", "--features", table, "--set=model.hidden=16")
    release("export", tmp_path / "run", "--out", tmp_path / "bundle")
    (features,) = tmp_path.glob("views.tsv.*")
    expected = walks(release, tmp_path / "bundle", houses, "--features", features)
    assert any(len(trajectory) > 1 for _, trajectory in expected)
    assert walks(today, tmp_path / "bundle", houses, "--features", features) == expected
