"""What robots and `status` say when the coordinator or the broker is gone."""

import logging
import re
import time

import pytest

from coordinator.run import create_run, extend_run, read_status
from edge_client.federation import join, machine
from tests.brokers import Mosquitto, wait_until
from tests.federation.standin import first_weights, run_settings
from tests.federation.threads import Threads
from tests.federation.virtual import COORDINATOR
from tests.links import connected

AWAY = re.compile(r"the coordinator is away: no answer since \d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


def test_a_robot_says_once_that_the_coordinator_is_away_and_then_that_it_is_back(virtual_fleet, caplog):
    caplog.set_level(logging.INFO)
    fleet = virtual_fleet(run_settings(min_clients=2))
    fleet.start(COORDINATOR, "a")
    fleet.run_for(300)
    assert not AWAY.search(caplog.text)
    fleet.kill(COORDINATOR)
    fleet.run_for(50)
    assert AWAY.search(caplog.text)
    fleet.run_for(1000)
    fleet.start(COORDINATOR)
    fleet.run_for(1)
    assert (len(AWAY.findall(caplog.text)), caplog.text.count("the coordinator is back")) == (1, 1)


def test_a_finished_robot_is_not_done_if_the_run_went_on_before_the_coordinator_died(
    tmp_path, spawn, monkeypatch, caplog
):
    monkeypatch.setattr(join, "FIRST_ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(machine, "_PATIENCE_SECONDS", 2)
    create_run(tmp_path / "run", run_settings(rounds=1), first_weights())
    with Mosquitto(tmp_path) as broker, Threads(tmp_path, broker.url) as fleet:
        serving = fleet.serve()
        assert fleet.join("a").result(60)
        serving.result(60)
        assert fleet.join("a").result(60)
        extend_run(fleet.run, 1)
        process = spawn("edgenavi", "coordinator", "serve", fleet.run, "--broker", broker.url)
        with connected(broker.url, "edgenavi/default/run") as listener:
            wait_until(lambda: b'"running"' in getattr(listener.receive(1), "payload", b""))
        process.kill()
        process.wait()
        assert not fleet.status().serving
        caplog.clear()
        robot = fleet.join("a")
        wait_until(lambda: AWAY.search(caplog.text))
        assert not robot.done()
        fleet.serve()
        assert robot.result(60) and fleet.status().round == 2


def test_status_says_that_the_broker_is_gone(tmp_path):
    create_run(tmp_path / "run", run_settings(continuous=True, rounds=1), first_weights())
    with Mosquitto(tmp_path) as broker, Threads(tmp_path, broker.url) as fleet:
        fleet.serve()
        fleet.join("a")
        wait_until(lambda: fleet.status().state == "idle")
        broker.kill()
        wait_until(lambda: fleet.status().state == "waiting")
        assert fleet.status().serving and "has not reached its broker since 2" in fleet.status().reason
        broker.start()
        wait_until(lambda: fleet.status().state == "idle")


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_serving_does_not_depend_on_the_time_of_day(virtual_fleet, monkeypatch, jump):
    fleet = virtual_fleet(run_settings())
    fleet.start(COORDINATOR)
    fleet.run_for(2)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + jump)
    assert fleet.status().serving
    fleet.kill(COORDINATOR)
    assert not read_status(fleet.run_folder).serving


def test_a_coordinator_that_hangs_is_not_serving(virtual_fleet, monkeypatch):
    fleet = virtual_fleet(run_settings())
    fleet.start(COORDINATOR)
    fleet.run_for(2)
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now + 60)
    assert not fleet.status().serving
