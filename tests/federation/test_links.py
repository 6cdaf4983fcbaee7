"""`serve` and `join` on real brokers, with their limits."""

import threading
import time

import pytest

from coordinator.broker.embedded import embedded_broker
from coordinator.run import create_run, read_history
from edge_client.federation import join as joining
from edge_client.federation.store import is_client
from shared.errors import InputError
from shared.mqtt.topics import Topics
from tests.brokers import Mosquitto, wait_until
from tests.federation.reference import reference_run
from tests.federation.standin import StandIn, first_weights, run_settings
from tests.federation.threads import Threads
from tests.links import connected


@pytest.fixture
def fleet(tmp_path):
    with embedded_broker() as address, Threads(tmp_path, address) as fleet:
        yield fleet


def finish(*futures):
    return [future.result(240) for future in futures]


def test_fifty_uploaders_finish_on_a_broker_with_a_queue_of_10_and_a_128_kb_limit(tmp_path):
    names, weights = [f"r{number}" for number in range(50)], first_weights(width=260)
    settings = run_settings(rounds=1, per_round=50, min_clients=50, upload_bits=32)
    limits = "max_queued_messages 10\nmax_inflight_messages 1\nmax_packet_size 128000\n"
    together = threading.Barrier(50)
    learner = StandIn(lambda turn: turn.is_last or together.wait(200))
    with Mosquitto(tmp_path, limits) as broker, Threads(tmp_path, broker.url) as fleet:
        create_run(fleet.run, settings, weights)
        finish(fleet.serve(), *(fleet.join(name, learner=learner) for name in names))
    assert fleet.status().model_sha256 == reference_run(settings, weights, names).sha256


def test_training_for_ten_times_the_keepalive_loses_nothing(tmp_path):
    settings, turns = run_settings(rounds=1), []
    learner = StandIn(lambda turn: (turns.append(turn.round), turn.is_last or time.sleep(10)))
    with Mosquitto(tmp_path) as broker, Threads(tmp_path, broker.url) as fleet:
        create_run(fleet.run, settings, first_weights())
        finish(fleet.serve(), fleet.join("a", learner=learner, keepalive=1))
    assert turns == [1, 2]
    assert fleet.status().model_sha256 == reference_run(settings, first_weights(), ["a"]).sha256


def test_names_stay_text_and_junk_on_the_topics_is_logged(fleet, caplog):
    names = ["../../x", "a/+/#", "[bold]ü %s", "A", "a"]
    create_run(fleet.run, run_settings(rounds=1, min_clients=5), first_weights())
    serving = fleet.serve()
    robots = [fleet.join(name, state=fleet.folder / str(n)) for n, name in enumerate(names[:4])]
    wait_until(lambda: len(fleet.status().clients) == 4)
    with connected(fleet.address) as link:
        for topic in (Topics().from_client("junk"), Topics().to_client("A"), Topics().announcement):
            link.publish(topic, bytes(200_000))
            link.publish(topic, b"\xff{")
    wait_until(lambda: "'junk': a message of its was refused" in caplog.text)
    finish(serving, *robots, fleet.join("a"))
    assert read_history(fleet.run)[0].included == tuple(sorted(names))
    assert "a message from the coordinator was refused" in caplog.text
    assert {path.name for path in fleet.folder.iterdir()} == {"run", "a", *"0123"}


def test_a_learners_error_is_raised_and_the_coordinator_hears_only_a_fixed_reason(fleet):
    def fail(_):
        raise InputError("the bedroom's diary is unreadable")

    create_run(fleet.run, run_settings(rounds=1, min_clients=2), first_weights())
    serving, good, bad = fleet.serve(), fleet.join("a"), fleet.join("b", learner=StandIn(fail))
    with pytest.raises(InputError, match="diary"):
        finish(bad)
    finish(serving, good)
    assert (
        fleet.status().clients[1].reason == "it cannot train on its data with the run's settings; see its log"
    )


def test_a_robot_that_is_stopped_in_training_returns_at_once_and_commits_nothing_later(fleet):
    create_run(fleet.run, run_settings(rounds=1), first_weights())
    stop, release, trainers = threading.Event(), threading.Event(), []
    learner = StandIn(lambda _: (trainers.append(threading.current_thread()), stop.set(), release.wait(120)))
    fleet.serve()
    assert finish(fleet.join("a", learner=learner, stop=stop)) == [False]
    release.set()
    trainers[0].join()
    assert not is_client(fleet.folder / "a")
    wait_until(lambda: [client.activity for client in fleet.status().clients] == ["left"])


def test_callbacks_follow_each_commit_and_a_finished_robot_needs_no_coordinator(fleet, monkeypatch):
    create_run(fleet.run, run_settings(rounds=2), first_weights())
    rounds, turns = [], []
    serving = fleet.serve(on_round=lambda record, _: rounds.append((record.round, fleet.status().round)))
    assert finish(serving, fleet.join("a", on_turn=lambda turn, _: turns.append(turn.round))) == [None, True]
    assert (rounds, turns) == ([(1, 1), (2, 2)], [1, 2, 3])
    monkeypatch.setattr(joining, "FIRST_ANSWER_SECONDS", 0)
    assert finish(fleet.join("a")) == [True]
