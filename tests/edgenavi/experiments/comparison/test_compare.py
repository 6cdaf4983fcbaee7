import csv
import json
import subprocess
from contextlib import ExitStack

import psutil
import pytest
from distributed import Client

from coordinator.run import read_history
from edge_client.agents.envdrop.model import MEMORY_TABLE
from edge_client.federation.store import read_client
from edgenavi.experiments.simulation.summary import read_summary
from tests.brokers import Mosquitto, free_port, wait_until
from tests.edgenavi.experiments.simulation.tiny import TINY, one_worker, started

SETTINGS = [*TINY, "--rounds", 5, "--per-round", 1, "--scans", "house01,house02"]


@pytest.fixture(scope="module")
@one_worker()
def compared(cli, small_houses, tmp_path_factory):
    """A comparison made by two commands, as when someone adds methods later."""
    out = tmp_path_factory.mktemp("compared")
    command = ["compare", "--data", small_houses, "--out", out, *SETTINGS]
    cli(*command, "--methods", "fedavg", "--seeds", 2)
    written = (out / "fedavg/seed-0/summary.json").stat().st_mtime_ns
    table = json.loads(cli(*command, "--methods", "no-layers,central,local", "--seeds", 1, "--json").stdout)
    assert (out / "fedavg/seed-0/summary.json").stat().st_mtime_ns == written
    assert table == json.loads((out / "results.json").read_text())
    assert table["settings"]["model"]["hidden"] == 16
    return out, {row["method"]: row for row in table["rows"]}


def test_rows_hold_the_mean_and_spread_of_their_runs_in_every_format(compared):
    out, rows = compared
    assert list(rows) == ["central", "local", "fedavg", "no-layers"]
    runs = [read_summary(out / f"fedavg/seed-{seed}") for seed in (0, 1)]
    for method, model in [("fedavg", "global_"), ("no-layers", "personal")]:
        a, b = (getattr(run, model)["val_seen"]["ndtw"] for run in runs)
        spread = rows[method]["val_seen"]["ndtw"]
        assert spread == pytest.approx({"mean": (a + b) / 2, "sd": abs(a - b) / 2**0.5})
        assert f"{spread['mean']:.1f} ± {spread['sd']:.1f}" in (out / "results.md").read_text()
        records = {record["method"]: record for record in csv.DictReader((out / "results.csv").open())}
        assert float(records[method]["val_seen_ndtw_mean"]) == spread["mean"]


def test_central_trains_on_as_many_episodes_as_a_federation(compared):
    out, _ = compared
    sent = [json.loads(line) for line in (out / "central/seed-0/clients/central/sent.jsonl").open()]
    by_round = {entry["round"]: entry["episodes"] for entry in sent if entry["event"] == "offered"}
    assert sum(by_round.values()) == 5 * 24 + 2 * 24


def test_central_is_scored_with_a_place_memory_as_large_as_the_fleets(compared):
    out, rows = compared
    central, robots = out / "central/seed-0", list(out.glob("fedavg/seed-0/clients/house*"))
    sizes = [
        read_client(state).private.weights[MEMORY_TABLE].size
        for state in (central / "clients/central", *robots)
    ]
    assert sizes[0] == sum(sizes[1:])
    summary = read_summary(central)
    assert rows["central"]["val_seen"]["ndtw"]["mean"] == summary.personal["val_seen"]["ndtw"]
    assert rows["central"]["curve"] == [[5, pytest.approx(summary.personal["val_seen"]["sr"])]]


def test_local_training_leaves_the_global_model_as_it_began(compared):
    assert len({record.sha256 for record in read_history(compared[0] / "local/seed-0")}) == 1
    assert compared[1]["local"]["val_unseen"] == {}


def test_runs_with_other_settings_are_not_put_in_one_table(cli, small_houses, compared):
    command = ["compare", "--data", small_houses, "--out", compared[0], *SETTINGS, "--methods", "pfednavi"]
    assert "other settings (federation.rounds=5)" in cli(*command, "--rounds", 6, code=2).stderr


@pytest.mark.timeout(900)  # with its fixture it takes over two CPU minutes
def test_a_dask_cluster_drops_a_killed_commands_jobs_and_gives_the_local_results(
    cli, small_houses, compared, tmp_path
):
    port, quiet = free_port(), {"module": "dask", "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(started("scheduler", "--port", port, *loopback, **quiet))
        worker = ["worker", address, "--nthreads", 1, "--no-nanny", *loopback]
        with one_worker():
            workers = [psutil.Process(stack.enter_context(started(*worker, **quiet)).pid) for _ in range(2)]
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        spread = ["--data", small_houses, *SETTINGS, "--cluster", address]
        with started("compare", *spread, "--out", tmp_path / "killed", "--rounds", 10**6):
            wait_until(lambda: any(each.children() for each in workers), seconds=120)
        wait_until(lambda: not any(each.children() for each in workers), seconds=120)
        cli("compare", *spread, "--out", tmp_path, "--methods", "fedavg", "--seeds", 2)
        broker = stack.enter_context(Mosquitto(tmp_path / "broker")).url
        cli("simulate", *spread, "--out", tmp_path / "clients", "--method", "fedavg", "--broker", broker)
    for remote, local in [("fedavg/seed-0",) * 2, ("fedavg/seed-1",) * 2, ("clients", "fedavg/seed-0")]:
        there, here = read_summary(tmp_path / remote), read_summary(compared[0] / local)
        assert (there.model_sha256, there.houses) == (here.model_sha256, here.houses)
