"""An agent that the source knows nothing of is installed, trained by a fleet, exported and run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from coordinator.run import read_global
from edge_client.agents import agent_for, installed_agents
from edge_client.export.bundling import export_bundle
from edge_client.federation.store import read_client
from edge_client.learning.tensors import as_tensors
from edge_client.local_trainer import LocalTrainer
from edge_client.robot import Robot
from edge_client.runtime.bundle import MANIFEST, read_bundle
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Turn, problem_of
from edgenavi.cli.settings_options import SettingsFlags
from edgenavi.experiments.reporting.houses import layer_section
from edgenavi.experiments.simulation.summary import read_summary
from edgenavi.runs import export_model
from shared.errors import InputError, StorageError
from shared.settings.schema import Settings
from shared.weights import layers_of
from sim_bridges.data.folder import DataFolder
from tests.edgenavi.experiments.simulation.tiny import one_worker

TOY = Path(__file__).with_name("toy")
WITH_TOY = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(TOY), os.environ.get("PYTHONPATH", "")]).rstrip(":")
}
EAGER = ["personal.warmup_share=0", "personal.plain_share=0", "personal.threshold=0", "personal.budget=1"]


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.syspath_prepend(TOY)


@pytest.fixture
def source(small_houses):
    return TrainingData(DataFolder(small_houses), ["house01"])


@pytest.fixture(scope="module")
@one_worker()
def run(cli, small_houses, tmp_path_factory):
    run = tmp_path_factory.mktemp("toy")
    flags = ["--preset", "toy", "--rounds", 3, "--scans", "house01,house02", *(f"--set={s}" for s in EAGER)]
    cli("simulate", "--data", small_houses, "--out", run, *flags, env=WITH_TOY)
    return run


def first_turn(settings, pinned=()):
    return Turn(settings, "robot", 1, agent_for(settings).initial_weights(), frozenset(pinned))


def test_a_fleet_trains_it_under_pfednavi(run, installed, source):
    summary, own = read_summary(run), read_client(run / "clients/house01").private
    assert (summary.settings.method, summary.parameters) == ("pfednavi", 1029 * 8)
    assert len(own.personal) == 1 and set(own.mixing) == {"words", "actions"} and own.fusion
    agent, (episodes, houses) = agent_for(summary.settings), source(summary.settings)
    dataset = agent.dataset(houses, episodes)
    before, after = (
        dataset.loss(as_tensors(weights), dataset.examples, None)
        for weights in (agent.initial_weights(), read_global(run))
    )
    assert after < 0.8 * before
    assert "actions" in layer_section([summary]).itertext()


def test_its_private_arrays_are_stored_as_they_are_and_go_nowhere_else(run):
    own = read_client(run / "clients/house01").private
    assert (own.weights["site.goals"].dtype, own.weights["site.size"].dtype) == (np.uint8, np.float16)
    assert "site" not in layers_of(read_global(run) | own.fusion | own.moments)
    sent = map(json.loads, (run / "clients/house01/sent.jsonl").read_text().splitlines())
    assert {layer for entry in sent for layer in entry.get("layers", [])} == {"words", "actions"}


def test_its_bundle_walks_without_torch_as_the_simulation_scored_it(run, installed, small_houses, tmp_path):
    state, bundle, out = run / "clients/house01", tmp_path / "bundle", tmp_path / "walked.json"
    export_model(state, bundle)
    assert read_bundle(bundle).files == {"goals": read_client(state).private.weights["site.goals"].tobytes()}
    code = "import sys; sys.modules['torch'] = None; from edgenavi.cli.main import main; main()"
    arguments = [
        "run",
        bundle,
        "--data",
        small_houses,
        "--split",
        "val_seen",
        "--scan",
        "house01",
        "--out",
        out,
    ]
    subprocess.run([sys.executable, "-c", code, *arguments], env=WITH_TOY, check=True)
    walked, scored = (
        {each["instr_id"]: [pose[0] for pose in each["trajectory"]] for each in json.loads(file.read_text())}
        for file in (out, run / "results/personal_val_seen.json")
    )
    assert walked.items() <= scored.items() and max(map(len, walked.values())) > 2


def test_its_bundle_is_of_version_2_and_is_refused_by_name_where_it_is_not_installed(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(TOY)
        settings = SettingsFlags(preset="toy").settings()
        export_bundle(settings, agent_for(settings).initial_weights(), tmp_path, int8=True)
    manifest = json.loads((tmp_path / MANIFEST).read_text())
    assert (manifest["version"], manifest["agent"], manifest["options"]["width"]) == (2, "toy", 8)
    with pytest.raises(StorageError, match="no agent 'toy'"):
        read_bundle(tmp_path)


def test_its_options_are_stored_in_full_over_its_preset(installed):
    assert {"envdrop", "toy"} <= set(installed_agents())
    for flags in (SettingsFlags(preset="toy"), SettingsFlags(assignments=["agent=toy"])):
        assert flags.settings().preset == "toy"
        assert flags.settings().agent_settings == {"options.width": 8, "options.dropout": 0.1}
    chosen = SettingsFlags(assignments=["options.dropout=0"]).settings(default_preset="toy")
    assert (chosen.agent, chosen.agent_settings) == ("toy", {"options.width": 8, "options.dropout": 0.0})


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["preset=toy", "options.width=65"], "options.width cannot be '65': expected int <= 64"),
        (["preset=toy", "options.widht=2"], "did you mean 'options.width'"),
        (["options.width=2"], "there is no setting 'options.width'"),
        (["preset=edge", "agent=toy"], "no preset 'edge' of the agent 'toy'"),
        (["agent=tyo"], "no agent 'tyo' in this installation; did you mean 'toy'"),
    ],
)
def test_a_wrong_option_or_agent_is_named(installed, assignments, message):
    with pytest.raises(InputError, match=re.escape(message)):
        SettingsFlags(assignments=assignments).settings()


@pytest.mark.parametrize(
    "settings",
    [
        Settings(agent="os"),
        Settings(agent="toy", agent_settings={"options.width": 10**9}),
        Settings(agent_settings={"options.width": 2}),
    ],
)
def test_a_robot_refuses_an_agent_or_options_that_it_does_not_have(installed, source, settings):
    with pytest.raises(InputError, match=f"agent '{settings.agent}'") as caught:
        Robot(source).take_turn(Turn(settings, "robot", 1, {}), PersonalState())
    assert problem_of(caught.value) == "agent"


def test_a_pin_must_be_a_layer_of_the_runs_own_agent(installed, source):
    settings = SettingsFlags(preset="toy").settings()
    trained = Robot(source).take_turn(first_turn(settings, ["words", "site"]), PersonalState())
    assert trained.private.personal == ("words",)
    with pytest.raises(
        InputError, match=r"--pin critic: protects nothing.*words, actions.*pins\.json"
    ) as caught:
        Robot(source).take_turn(first_turn(settings, ["words", "critic"]), PersonalState())
    assert problem_of(caught.value) == "pin"


def test_an_agent_that_puts_a_private_layer_in_its_global_model_cannot_train(installed, source, monkeypatch):
    settings = SettingsFlags(preset="toy").settings()
    leaky = agent_for(settings).initial_weights() | {"site.size": np.zeros(1, np.float32)}
    monkeypatch.setattr("toy_agent.Toy.initial_weights", lambda _: leaky)
    with pytest.raises(TypeError, match="outside the layers that it declares"):
        LocalTrainer(source).take_turn(first_turn(settings), PersonalState())
