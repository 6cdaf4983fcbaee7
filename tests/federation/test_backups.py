"""The manual's commands for backing up and restoring, on a fleet that is running."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from coordinator.run import create_run, read_global, read_status
from coordinator.store.database import open_database
from coordinator.store.run_store import RunStore
from edge_client.federation.store import read_client
from tests.backups import warnings_in
from tests.brokers import Mosquitto, wait_until
from tests.federation.standin import first_weights, run_settings
from tests.federation.threads import Threads
from tests.federation.virtual import COORDINATOR

PAGE = Path(__file__).parents[2] / "docs/upgrading.md"
BACK_UP, RESTORE = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)


def complaints(folder, commands):
    done = subprocess.run(["sh", "-e"], input=commands, cwd=folder, capture_output=True, text=True)
    return done.stderr or done.returncode


def back_up(folder):
    for earlier in folder.glob("*-backup"):
        shutil.rmtree(earlier)
    return not complaints(folder, BACK_UP)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="the sqlite3 command is not installed")
def test_a_running_fleet_is_backed_up_and_goes_on_from_there_with_its_later_pin(tmp_path, caplog):
    run, backup = tmp_path / "run", tmp_path / "run-backup"
    create_run(run, run_settings(rounds=10_000), first_weights())
    with Mosquitto(tmp_path) as broker:
        with Threads(tmp_path, broker.url) as fleet:
            fleet.serve(), fleet.join("robot", pinned=["critic"])
            for _ in range(3):
                closed = fleet.status().round
                wait_until(lambda closed=closed: fleet.status().round > closed)
                wait_until(lambda: back_up(tmp_path))
                with open_database(backup) as database:
                    assert RunStore(backup, database).recover().progress.closed > closed
                assert read_global(backup) and read_client(tmp_path / "robot-backup").round > closed
        saved = read_status(backup).round
        with Threads(tmp_path, broker.url) as fleet:
            fleet.serve(), fleet.join("robot", pinned=["projection"])
            wait_until(lambda: fleet.status().round > saved + 3)
        assert not [warning for warning in warnings_in(caplog) if "Pinned now" in warning]

        assert not complaints(tmp_path, RESTORE) and read_status(run).round == saved
        with Threads(tmp_path, broker.url) as fleet:
            fleet.serve(), fleet.join("robot")
            wait_until(lambda: fleet.status().round > saved + 3)
    assert "Pinned now: critic, projection." in caplog.text
    sent = map(json.loads, (tmp_path / "robot/sent.jsonl").read_text().splitlines())
    offers = [entry for entry in sent if entry["event"] == "offered"]
    assert all({"critic", "projection"} <= set(offer["withheld"]) for offer in offers[-3:])


@pytest.mark.parametrize("rounds_in_snapshot", [0, 2])
def test_a_robot_learns_from_an_invitation_that_its_disk_was_rolled_back(
    virtual_fleet, caplog, rounds_in_snapshot
):
    fleet = virtual_fleet(run_settings(rounds=8))
    state, snapshot = fleet.folder / "a", fleet.folder / "snapshot"
    fleet.pins["a"] = ["critic"]
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.progress.closed == rounds_in_snapshot)
    shutil.copytree(state, snapshot)
    fleet.kill("a"), fleet.start("a")
    fleet.run_until(lambda: fleet.progress.closed == 5)
    fleet.kill("a")
    assert "restored" not in caplog.text.replace(str(fleet.folder), "")
    shutil.rmtree(state), snapshot.rename(state), caplog.clear()
    fleet.start("a")
    fleet.finish()
    (warning,) = [warning for warning in warnings_in(caplog) if "restored" in warning]
    assert warning.startswith("round 5 included") and "Pinned now: critic." in warning
