"""A continuous run with the commands themselves: the planner, a real broker and a robot's own building."""

import json
import shutil
from pathlib import Path

import pytest

from coordinator.run import read_status
from edgenavi import Policy
from tests.brokers import Mosquitto, wait_until

pytest.importorskip("torch")

SMALL = [
    "--preset",
    "planner",
    "--rounds",
    2,
    "--set=options.own_instructions=20",
    "--set=options.last_epochs=1",
]


def test_a_new_demonstration_reaches_the_bundle_once_docked_and_a_bad_line_shows(tmp_path, cli, spawn):
    data = shutil.copytree(Path(__file__).parents[1] / "samples/own-building-v1", tmp_path / "lab")
    run, bundle, dock = tmp_path / "run", tmp_path / "bundle", tmp_path / "docked"
    dock.touch()
    cli("coordinator", "init", run, "--continuous", *SMALL)
    with Mosquitto(tmp_path) as broker:
        serving = spawn("edgenavi", "coordinator", "serve", run, "--broker", broker.url)
        flags = "--data", data, "--state", tmp_path / "state", "--export", bundle, "--when", f"test -e {dock}"
        robot = spawn("tests.federation.few_trials", "join", "--broker", broker.url, "--share-score", *flags)
        wait_until(lambda: read_status(run).state == "idle", 200)
        closed = read_status(run).round

        path = json.loads((data / "train.jsonl").read_text().splitlines()[0])["path"][::-1]
        dock.unlink()
        with (data / "train.jsonl").open("a") as file:
            print("{not JSON}", file=file)
            print(json.dumps({"instruction": "Zoomies!", "path": path, "heading": 0}), file=file)
        wait_until(lambda: read_status(run).clients[0].activity == "unavailable")
        wait_until(lambda: read_status(run).clients[0].faults == ["data_unreadable"])
        status = read_status(run)
        assert status.sr is not None and status.clients[0].held_out and status.clients[0].bundle_at
        dock.touch()
        wait_until(lambda: read_status(run).round > closed and read_status(run).state == "idle", 200)
        assert Policy(bundle).plan("Zoomies!", path[0]).route == path

        cli("coordinator", "stop", run)
        assert (robot.wait(100), serving.wait(100)) == (0, 0)
