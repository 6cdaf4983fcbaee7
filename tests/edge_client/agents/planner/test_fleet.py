"""The planner in a simulation over a broker, from training to its bundles and its report."""

import json

import pytest

from edge_client.agents import choose_settings
from edgenavi.runs import export_model
from tests.edge_client.agents.planner.office import write_office
from tests.edgenavi.experiments.simulation.tiny import one_worker

FLAGS = (
    "--preset",
    "planner",
    "--rounds",
    3,
    "--set",
    "model.hidden=24",
    "--set",
    "options.own_instructions=0",
)


@pytest.fixture(scope="module")
@one_worker()
def simulated(cli, small_houses, tmp_path_factory):
    out = tmp_path_factory.mktemp("planner") / "run"
    eager = ("--set", "personal.warmup_share=0", "--set", "personal.plain_share=0")
    return out, json.loads(
        cli("simulate", "--data", small_houses, "--out", out, *FLAGS, *eager, "--json").stdout
    )


def test_pfednavi_is_its_default():
    assert choose_settings([], "planner").method == "pfednavi"


def test_bundles_score_as_the_simulation_did(simulated, cli, small_houses, tmp_path):
    run, printed = simulated
    houses = json.loads((run / "summary.json").read_text())["houses"]
    scan = next(iter(houses))
    cases = [
        (run, ("--split", "val_unseen"), printed["global"]["val_unseen"]),
        (run / "clients" / scan, ("--split", "val_seen", "--scan", scan), houses[scan]["personal"]),
    ]
    for source, flags, expected in cases:
        export_model(source, tmp_path / "bundle")
        found = json.loads(cli("run", tmp_path / "bundle", "--data", small_houses, *flags, "--json").stdout)
        assert found == pytest.approx(expected)


def test_it_sends_eight_times_fewer_bytes_than_float32_would(simulated):
    _, printed = simulated
    transfers = 3 * (3 + 3 + 1)  # three robots, each up and down in three rounds, and down for its last turn
    assert 8 * (printed["bytes_up"] + printed["bytes_down"]) < 4 * printed["parameters"] * transfers


def test_its_report_names_its_layers(simulated, cli, tmp_path):
    cli("report", simulated[0], "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "planner" in page
    assert "decoder_lstm" not in page


def test_a_site_of_names_alone_is_simulated_and_reported(cli, tmp_path):
    data, run = write_office(tmp_path / "data", captions=False), tmp_path / "run"
    flags = *FLAGS, "--rounds", 1, "--set", "options.own_instructions=40"
    assert json.loads(cli("simulate", "--data", data, "--out", run, *flags, "--json").stdout)["bytes_up"] > 0
    assert json.loads((run / "summary.json").read_text())["houses"]["office"]["train_episodes"] == 0
    cli("report", run, "--out", tmp_path / "report.html")
