"""A whole run under TLS, accounts and the ACL, from the commands an operator gives."""

import contextlib
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from coordinator.access.accounts import AccessFolder
from coordinator.run import create_run, read_history, read_status
from edge_client.federation.join import join
from shared.errors import BrokerError
from shared.mqtt.address import Address
from shared.mqtt.credentials import load_credentials
from tests.brokers import Mosquitto, enrolled_config, free_port, wait_until
from tests.certificates import Authority
from tests.federation.standin import StandIn, first_weights, run_settings

ROBOTS = ("hall", "küche/1", "porch")


@contextlib.contextmanager
def serving(run, *flags):
    command = [sys.executable, "-m", "edgenavi", "coordinator", "serve", run, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("broker", ["embedded", "mosquitto"])
def test_a_robot_revoked_in_mid_round_is_shut_out_and_the_others_finish(cli, tmp_path, broker):
    run, authority = tmp_path / "run", Authority(tmp_path)
    create_run(run, run_settings(rounds=3, per_round=3, min_clients=2), first_weights(width=600))
    accounts = {}
    for name in ROBOTS:
        done = cli("coordinator", "enroll", run, name, "--fleet", "north", "--ca", authority.cert, "--json")
        accounts[name] = load_credentials(Path(json.loads(done.stdout)["credentials"]))
    stalled, released, stop = set(), {name: threading.Event() for name in ROBOTS}, threading.Event()

    def stall_in_round_2(turn):
        if turn.round == 2:
            stalled.add(turn.client)
            released[turn.client].wait(120)

    def take_part(name):
        state, learner = tmp_path / accounts[name].username, StandIn(stall_in_round_2)
        return join(
            address, accounts[name], fleet="north", name=name, state=state, learner=learner, stop=stop
        )

    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        stack.callback(stop.set)
        for event in released.values():
            stack.callback(event.set)
        if broker == "mosquitto":
            config = authority.mosquitto_config() + enrolled_config(run) + "max_packet_size 131072"
            mosquitto = stack.enter_context(Mosquitto(tmp_path, config))
            address, flags = Address.parse(mosquitto.url), ["--broker", mosquitto.url]
        else:
            address, (cert, key) = Address("127.0.0.1", free_port(), tls=True), authority.issue("broker")
            flags = ["--listen", f"127.0.0.1:{address.port}", "--tls-cert", cert, "--tls-key", key]
        coordinator = stack.enter_context(serving(run, *flags))
        hall, porch = pool.submit(take_part, "hall"), pool.submit(take_part, "porch")
        wait_until(lambda: len(stalled) == 2, 120)
        latecomer = pool.submit(take_part, "küche/1")
        wait_until(lambda: len(read_status(run).clients) == 3)

        cli("coordinator", "revoke", run, "porch")
        if broker == "mosquitto":
            mosquitto.reload()
        wait_until(lambda: any(client.activity == "revoked" for client in read_status(run).clients))
        released["porch"].set()
        with pytest.raises(BrokerError, match=r"refuses|revoked"):
            porch.result(120)
        released["hall"].set()
        assert hall.result(120) and latecomer.result(120)
        log = coordinator.communicate(timeout=120)[0]

    assert coordinator.returncode == 0, log
    history = read_history(run)
    assert [record.included for record in history] == [("hall", "porch"), ("hall",), ("hall", "küche/1")]
    assert history[1].refused == {"porch": "its access was revoked"}
    for account in [*accounts.values(), load_credentials(AccessFolder(run).coordinator)]:
        assert account.password not in log


def test_enrolling_in_a_folder_that_is_no_run_writes_nothing(cli, tmp_path):
    assert str(tmp_path) in cli("coordinator", "enroll", tmp_path, "hall", code=2).stderr
    assert list(tmp_path.iterdir()) == []
