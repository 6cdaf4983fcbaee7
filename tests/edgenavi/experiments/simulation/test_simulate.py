import json
import shutil
import signal
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from coordinator.run import is_run, read_history, read_status
from edge_client.agents.envdrop.config import LAYERS
from edge_client.federation.store import read_client
from edgenavi.experiments.simulation.summary import read_summary
from tests.brokers import Mosquitto, free_port, wait_until
from tests.edgenavi.experiments.simulation.tiny import TINY, one_worker, started

SETTINGS = [*TINY, "--rounds", 5, "--per-round", 2, "--seed", 7]


@pytest.fixture(scope="module")
def simulated(cli, small_houses, tmp_path_factory):
    run = tmp_path_factory.mktemp("simulated") / "my run é"
    events = ["--tensorboard", run.parent / "events"]
    return run, json.loads(
        cli("simulate", "--data", small_houses, "--out", run, *SETTINGS, *events, "--json").stdout
    )


def test_the_result_has_the_documented_keys_and_agrees_with_score(cli, small_houses, simulated):
    run, result = simulated
    assert " ".join(result) == "rounds model_sha256 bytes_up bytes_down parameters personal global"
    assert (result["rounds"], result["model_sha256"]) == (5, read_status(run).model_sha256)
    assert 0 < result["bytes_up"] < result["bytes_down"]
    for model, split in [("personal", "val_seen"), ("global", "val_unseen")]:
        results = run / f"results/{model}_{split}.json"
        scored = json.loads(cli("score", results, "--data", small_houses, "--split", split, "--json").stdout)
        assert {key: scored[key] for key in result[model][split]} == pytest.approx(result[model][split])
    assert read_summary(run).curve[-1].global_sr == pytest.approx(result["global"]["val_seen"]["sr"])
    assert b"val_seen/global_sr" in next((run.parent / "events").iterdir()).read_bytes()
    assert any(house.kept for house in read_summary(run).houses.values())


@pytest.mark.parametrize("broker", ["embedded", "mosquitto"])
def test_separate_robots_without_validation_data_reach_the_simulations_models(
    cli, small_houses, simulated, tmp_path, broker
):
    data = shutil.copytree(small_houses, tmp_path / "data", ignore=shutil.ignore_patterns("*val_*"))
    run, scans = tmp_path / "run", ["house01", "house02", "house03"]
    cli("coordinator", "init", run, *SETTINGS, "--min-clients", 3)
    with ExitStack() as stack:
        if broker == "mosquitto":
            url = stack.enter_context(Mosquitto(tmp_path)).url
            where = ["--broker", url]
        else:
            where = ["--listen", f"127.0.0.1:{free_port()}"]
            url = f"mqtt://{where[1]}"
        commands = [["coordinator", "serve", run, *where]]
        commands += [
            ["join", "--broker", url, "--data", data, "--scan", s, "--state", tmp_path / s] for s in scans
        ]
        processes = [stack.enter_context(started(*command)) for command in commands]
        assert [process.wait(240) for process in processes] == [0] * 4
    assert read_status(run).model_sha256 == simulated[1]["model_sha256"]
    own, simulated_own = (read_client(f / "house01").private for f in (tmp_path, simulated[0] / "clients"))
    assert all((own.weights[name] == tensor).all() for name, tensor in simulated_own.weights.items())


def test_a_killed_simulation_leaves_no_process_and_goes_on_to_the_same_result(
    cli, small_houses, simulated, tmp_path
):
    command = ["simulate", "--data", small_houses, "--out", tmp_path, *SETTINGS, "--json"]
    with started(*command) as process:
        wait_until(lambda: is_run(tmp_path) and read_history(tmp_path), seconds=200)
        workers = psutil.Process(process.pid).children()
    assert workers and read_status(tmp_path).state != "done"
    wait_until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    for _ in range(2):  # The second time there is nothing left to do.
        with one_worker():  # The result does not depend on how the clients are spread.
            resumed = json.loads(cli(*command).stdout)
        assert [resumed[key] for key in ("model_sha256", "personal", "global")] == [
            simulated[1][key] for key in ("model_sha256", "personal", "global")
        ]


def test_ctrl_c_ends_a_simulation_without_a_complaint(small_houses, tmp_path):
    command = ["simulate", "--data", small_houses, "--out", tmp_path, *TINY, "--rounds", 1000]
    command += ["--scans", "house01,house02"]
    # A shell starts its background jobs, and so perhaps these tests, with Ctrl-C ignored.
    with_ctrl_c = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with started(*command, stderr=subprocess.PIPE, text=True, **with_ctrl_c) as process:
        wait_until(lambda: is_run(tmp_path) and read_history(tmp_path), seconds=200)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "retrying" not in said and "Traceback" not in said


def test_a_run_is_not_mixed_with_another(cli, small_houses, simulated):
    refused = cli("simulate", "--data", small_houses, "--out", simulated[0], *SETTINGS, "--seed", 8, code=2)
    assert "other settings (seed=7)" in refused.stderr


def test_an_absent_broker_is_an_error_and_not_a_wait(cli, small_houses, tmp_path):
    url = f"mqtt://127.0.0.1:{free_port()}"
    assert url in cli("simulate", "--data", small_houses, "--out", tmp_path, "--broker", url, code=4).stderr


def test_only_a_simulation_can_upload_fused_layers(cli, small_houses, tmp_path):
    settings, run = [*TINY, "--rounds", 2, "--method", "all-layers"], tmp_path / "run"
    assert "do not take part" in cli("coordinator", "init", run, *settings, code=2).stderr
    cli("simulate", "--data", small_houses, "--out", run, "--scans", "house01", *settings)
    state = run / "clients/house01"
    assert {name.partition(".")[0] for name in read_client(state).private.fusion} == set(LAYERS)
    assert all(layer in (state / "sent.jsonl").read_text() for layer in LAYERS)

    cli("coordinator", "extend", run, "--rounds", 1)
    listen, robot = f"127.0.0.1:{free_port()}", tmp_path / "robot"
    with started("coordinator", "serve", run, "--listen", listen):
        joining = [
            "--broker",
            f"mqtt://{listen}",
            "--data",
            small_houses,
            "--scan",
            "house01",
            "--state",
            robot,
        ]
        assert "all-layers" in cli("join", *joining, code=2).stderr
    assert read_status(run).round == 2 and not (robot / "sent.jsonl").exists()
