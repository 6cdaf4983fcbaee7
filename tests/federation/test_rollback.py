import threading

import pytest

from coordinator.run import create_run, pause_run, read_status, roll_back_run
from coordinator.store.database import open_database
from edge_client.federation.store import read_client
from shared.errors import InputError
from tests.brokers import Mosquitto, wait_until
from tests.federation.standin import StandIn, first_weights, run_settings
from tests.federation.threads import Threads
from tests.federation.virtual import COORDINATOR


def ask_for_rollback(fleet, number):
    with open_database(fleet.run_folder) as database, database.transaction():
        database.put_rollback(number)


def test_an_idle_run_gets_an_earlier_model_back_as_a_round_of_its_own(virtual_fleet, cli):
    fleet = virtual_fleet(run_settings(rounds=23))
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    fleet.kill(COORDINATOR)
    assert fleet.status().checkpoints == [0, 10, 19, 20, 21, 22]
    with pytest.raises(InputError, match="no earlier model of round 11; those kept: 0, 10, 19"):
        roll_back_run(fleet.run_folder, 11)
    cli("coordinator", "rollback", fleet.run_folder, "--to", 10)
    status, history = fleet.status(), fleet.history()
    assert (status.state, status.round, status.model_sha256) == ("done", 24, history[9].sha256)
    assert (history[-1].restored, history[-1].included) == (10, ())
    assert 23 in status.checkpoints  # so that it can be undone
    cli("report", fleet.run_folder, "--out", fleet.folder / "report.html")


def test_updates_trained_from_the_model_that_is_given_up_do_not_count(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=6, min_clients=2))
    fleet.training_seconds = lambda name, number: 100 if (name, number) == ("b", 4) else 1
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.closed == 3)
    fleet.run_for(20)
    ask_for_rollback(fleet, 1)
    fleet.run_for(1)
    fleet.run_until_idle()
    assert fleet.history()[3].sha256 == fleet.history()[0].sha256
    assert not any(record.late for record in fleet.history())
    assert '"round": 4, "event": "refused"' in (fleet.folder / "b/sent.jsonl").read_text()


def test_robots_of_a_paused_continuous_run_take_the_model_that_is_brought_back(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=20))
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.progress.closed == 4 and fleet.progress.cohort)
    pause_run(fleet.run_folder)
    ask_for_rollback(fleet, 2)
    fleet.run_for(60)
    assert read_client(fleet.folder / "a").model_sha256 == fleet.history()[1].sha256


def test_a_served_run_is_rolled_back_by_its_coordinator_and_loses_no_round(tmp_path):
    create_run(tmp_path / "run", run_settings(rounds=4), first_weights())
    go_on = threading.Event()
    with Mosquitto(tmp_path) as broker, Threads(tmp_path, broker.url) as fleet:
        serving = fleet.serve()
        robot = fleet.join("a", learner=StandIn(lambda turn: turn.round < 3 or go_on.wait(60)))
        wait_until(lambda: fleet.status().round == 2)
        roll_back_run(fleet.run, 0)
        assert fleet.status().round == 3
        go_on.set()
        assert robot.result(60)
        serving.result(60)
    assert (read_status(fleet.run).round, read_status(fleet.run).clients[0].included) == (5, 4)
