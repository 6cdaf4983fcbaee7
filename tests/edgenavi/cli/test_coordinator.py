import json

import numpy as np
import pytest
import safetensors.numpy

from coordinator.run import create_run, read_settings, read_weights
from edge_client.agents import agent_for
from edgenavi.runs import start_run
from shared.errors import InputError
from shared.settings.choices import changed
from shared.settings.schema import Settings
from tests.federation.standin import first_weights, run_settings
from tests.federation.virtual import COORDINATOR, VirtualFleet

SMALL = changed(Settings(), {"model.hidden": 8})


def test_a_run_is_steered_while_nobody_serves_it(cli, tmp_path):
    def command(name, *flags):
        status = json.loads(cli("coordinator", name, tmp_path, *flags, "--json").stdout)
        return status["state"], status["rounds"]

    assert command("init", "--rounds", 5, "--set", "model.hidden=8") == ("waiting", 5)
    assert command("pause") == ("paused", 5)
    assert command("extend", "--rounds", 2) == ("paused", 7)
    assert command("resume") == ("waiting", 7)
    assert command("stop") == command("status", "--watch") == ("done", 7)
    assert "is done" in cli("coordinator", "pause", tmp_path, code=2).stderr


def test_status_shows_each_robot_and_why_one_is_not_contributing(cli, tmp_path):
    fleet = VirtualFleet(tmp_path)
    create_run(fleet.run_folder, run_settings(rounds=1, min_clients=2, deadline_seconds=9), first_weights())
    fleet.start(COORDINATOR, "[red]a", "b")
    fleet.run_until(lambda: fleet.progress.cohort)
    fleet.kill("b")
    fleet.finish()
    fleet.run_for(2)
    fleet.kill(COORDINATOR)
    page = cli("coordinator", "status", fleet.run_folder, "--watch").stdout
    assert "1 of 1 rounds closed, done" in page and fleet.status().model_sha256 in page
    assert "[red]a" in page and "missed the deadline of round 1" in page


def test_serving_a_folder_that_is_no_run_says_so_and_creates_nothing(cli, tmp_path):
    assert "is not a run" in cli("coordinator", "serve", tmp_path / "typo", code=2).stderr
    assert not (tmp_path / "typo").exists()


def test_a_run_starts_from_a_file_or_from_another_run(tmp_path):
    weights = {
        name: (tensor + 1).astype(np.float16) for name, tensor in agent_for(SMALL).initial_weights().items()
    }
    safetensors.numpy.save_file(weights, tmp_path / "file")
    start_run(tmp_path / "first", SMALL, tmp_path / "file")
    start_run(tmp_path / "second", changed(SMALL, {"seed": 4}), tmp_path / "first")
    assert all(
        np.array_equal(tensor, weights[name]) for name, tensor in read_weights(tmp_path / "second").items()
    )
    assert read_settings(tmp_path / "second").seed == 4


@pytest.mark.parametrize(
    ("change", "source", "complaint"),
    [
        ({"model.hidden": 10}, "first", "has shape"),
        ({"features.encoder": "other"}, "first", "other features"),
        ({}, "first/run.sqlite", "neither a run nor a readable safetensors file"),
        ({}, "nothing", "neither a run nor a readable safetensors file"),
        ({"method": "all-layers"}, None, "robots do not take part"),
    ],
)
def test_a_run_that_no_robot_could_join_is_not_created(tmp_path, change, source, complaint):
    start_run(tmp_path / "first", SMALL)
    with pytest.raises(InputError, match=complaint):
        start_run(tmp_path / "second", changed(SMALL, change), source and tmp_path / source)
    assert not (tmp_path / "second").exists()
