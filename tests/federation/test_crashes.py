"""Real processes and brokers, killed with SIGKILL in each phase and started again."""

import resource
import signal
import threading

import pytest

from coordinator.rounds import machine
from coordinator.run import create_run, read_history
from edge_client.federation.store import read_client
from shared.protocol.messages import Chunk, Want, parse_from_client
from tests.brokers import free_port, wait_until
from tests.federation.reference import assert_same_private, reference_run
from tests.federation.standin import StandIn, first_weights, run_settings
from tests.federation.threads import Threads

DOOMED = "tests.federation.doomed"
NAMES = ("a", "b", "c")
WEIGHTS = first_weights(width=520)  # Three chunks down, and two up.

COORDINATOR_PHASES = [
    "before:coordinator.store.run_store:RunStore.store_cohort:1",
    "after:coordinator.store.run_store:RunStore.store_cohort:1",
    "after:coordinator.rounds.traffic:chunk_for:2",
    "after:coordinator.store.run_store:Spool.write:1",
    "after:coordinator.aggregation.aggregator:Aggregator.inspect:1",
    "after:coordinator.store.run_store:RunStore.store_verdict:1",
    "before:pathlib:Path.replace:2",  # among the new model's files
    "after:coordinator.store.database:Database.put_round:1",  # inside the transaction
    "after:coordinator.store.run_store:RunStore.commit_round:1",
    "after:coordinator.rounds.machine:Machine._abandon_round:1",  # as the run becomes done
]
ROBOT_PHASES = [
    "after:shared.protocol.transfer:Window.accept:1",
    "after:tests.federation.standin:StandIn.take_turn:1",
    "after:edge_client.federation.store:ClientStore.commit:1",
    "after:edge_client.federation.machine:chunks_for:1",
    "before:edge_client.federation.machine:Participant._on_receipt:1",
    "after:edge_client.federation.store:ClientStore._keep_as:1",
    "before:pathlib:Path.replace:2",  # the new state is written, but not yet in place
    "before:edge_client.federation.machine:Participant.finish:1",
]


@pytest.fixture
def fleet(tmp_path, broker):
    with Threads(tmp_path, broker.url) as fleet:
        yield fleet


def make_run(fleet, rounds):
    settings = run_settings(rounds=rounds, min_clients=3)
    create_run(fleet.run, settings, WEIGHTS)
    return reference_run(settings, WEIGHTS, NAMES)


def assert_as_if_undisturbed(fleet, expected, *futures):
    for future in futures:
        future.result(120)
    assert (fleet.status().state, fleet.status().model_sha256) == ("done", expected.sha256)
    assert all(record.included == NAMES for record in read_history(fleet.run))
    for name in NAMES:
        assert_same_private(read_client(fleet.folder / name).private, expected.privates[name])
    assert not list(fleet.folder.rglob("*.partial"))


def limit_file_size(limit):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))


def test_the_coordinator_may_be_killed_in_any_phase(fleet, broker, spawn):
    expected, robots = make_run(fleet, 3), [fleet.join(name) for name in NAMES]
    command = "coordinator", "serve", fleet.run, "--broker", broker.url
    for phase in COORDINATOR_PHASES:
        assert spawn(DOOMED, phase, *command).wait(120) == -signal.SIGKILL, phase
    assert spawn(DOOMED, *command).wait(120) == 0
    assert_as_if_undisturbed(fleet, expected, *robots)


def test_the_coordinator_may_be_killed_with_its_embedded_broker(tmp_path, spawn):
    port = free_port()
    with Threads(tmp_path, f"mqtt://127.0.0.1:{port}") as fleet:
        expected, command = (
            make_run(fleet, 2),
            ("coordinator", "serve", fleet.run, "--listen", f"127.0.0.1:{port}"),
        )
        doomed = spawn(DOOMED, "after:coordinator.store.run_store:Spool.write:3", *command)
        wait_until(lambda: fleet.status().serving)
        robots = [fleet.join(name) for name in NAMES]
        assert doomed.wait(120) == -signal.SIGKILL
        assert spawn(DOOMED, *command).wait(120) == 0
        assert_as_if_undisturbed(fleet, expected, *robots)


def test_a_robot_may_be_killed_in_any_phase(fleet, broker, spawn):
    expected, others = make_run(fleet, 5), [fleet.serve(stay=True), fleet.join("a"), fleet.join("b")]
    command = "robot", broker.url, "c", fleet.folder / "c"
    for phase in ROBOT_PHASES:
        assert spawn(DOOMED, phase, *command).wait(120) == -signal.SIGKILL, phase
    assert spawn(DOOMED, *command).wait(120) == 0
    assert_as_if_undisturbed(fleet, expected, *others[1:])


def test_the_broker_may_be_killed_in_any_phase(fleet, broker, monkeypatch):
    def restart(phase, is_due):
        if is_due and phase not in restarts:
            broker.kill()
            broker.start()
            restarts.append(phase)

    def parse(payload):
        message = parse_from_client(payload)
        restart("fetching", isinstance(message, Want) and message.round == 1)
        restart("uploading", isinstance(message, Chunk) and message.round == 3)
        return message

    expected, restarts = make_run(fleet, 4), []
    monkeypatch.setattr(machine, "parse_from_client", parse)
    serving = fleet.serve(on_round=lambda record, _: restart("between rounds", record.round == 3))
    learner = StandIn(lambda turn: restart("training", turn.round == 2))
    robots = fleet.join("a", learner=learner), fleet.join("b"), fleet.join("c")
    assert_as_if_undisturbed(fleet, expected, serving, *robots)
    assert restarts == ["fetching", "training", "uploading", "between rounds"]


def test_a_full_disk_ends_a_robot_with_a_clear_error_and_it_goes_on_later(fleet, broker, spawn):
    expected, others = make_run(fleet, 2), [fleet.serve(), fleet.join("a"), fleet.join("b")]
    command = "robot", broker.url, "c", fleet.folder / "c"
    spawn(DOOMED, "before:tests.federation.standin:StandIn.take_turn:2", *command).wait(120)
    cramped = spawn(DOOMED, *command, preexec_fn=limit_file_size(500_000))
    assert cramped.wait(120) == 5
    assert "state.safetensors: cannot be written" in cramped.log.read_text()
    assert read_client(fleet.folder / "c").round == 1
    wait_until(lambda: "cannot store" in fleet.status().clients[2].reason)
    assert spawn(DOOMED, *command).wait(120) == 0
    assert_as_if_undisturbed(fleet, expected, *others)


def test_a_full_disk_ends_the_coordinator_with_a_clear_error_and_it_goes_on_later(fleet, broker, spawn):
    expected, robots = make_run(fleet, 1), [fleet.join(name) for name in NAMES]
    first = fleet.status().model_sha256
    for limit, place in ((10_000, "run.sqlite"), (100_000, "spool"), (1_000_000, "000001.safetensors")):
        command = "coordinator", "serve", fleet.run, "--broker", broker.url
        cramped = spawn("edgenavi", *command, preexec_fn=limit_file_size(limit))
        assert cramped.wait(120) == 5
        error = cramped.log.read_text().splitlines()[-1]
        assert place in error and error.endswith("what was stored before is kept")
        assert fleet.status().model_sha256 == first
    assert_as_if_undisturbed(fleet, expected, fleet.serve(), *robots)


def test_two_processes_cannot_share_a_run_or_a_state_folder(fleet, broker, spawn):
    make_run(fleet, 1)
    fleet.serve(), fleet.join("a")
    wait_until(lambda: fleet.status().clients)
    robot = "robot", broker.url, "b", fleet.folder / "a"
    for command in (robot, ("coordinator", "serve", fleet.run, "--broker", broker.url)):
        second = spawn(DOOMED, *command)
        assert second.wait(120) == 5 and "in use by another" in second.log.read_text()


def test_sigterm_ends_the_coordinator_cleanly_in_an_open_round(fleet, broker, spawn):
    expected, go_on = make_run(fleet, 1), threading.Event()
    robots = fleet.join("a"), fleet.join("b"), fleet.join("c", learner=StandIn(lambda _: go_on.wait(120)))
    serving = spawn("edgenavi", "coordinator", "serve", fleet.run, "--broker", broker.url)
    wait_until(lambda: "training" in [client.activity for client in fleet.status().clients], 120)
    serving.terminate()
    assert serving.wait(60) == 0 and not fleet.status().serving
    go_on.set()
    assert_as_if_undisturbed(fleet, expected, fleet.serve(), *robots)
