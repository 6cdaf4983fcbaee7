"""Two robots with one name, and two coordinators on one fleet."""

import json

import pytest

from coordinator.claims import Claims
from coordinator.run import create_run, read_history
from edge_client.turn import UnfitError
from shared.errors import BrokerError
from shared.protocol.messages import Poll
from tests.brokers import Mosquitto, wait_until
from tests.federation.standin import first_weights, run_settings
from tests.federation.threads import Threads
from tests.federation.virtual import COORDINATOR


def acknowledged(state):
    """Returns the hashes of the updates that the robot believes were taken."""
    path, offered, taken = state / "sent.jsonl", None, set()
    for entry in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        offered = entry.get("sha256", offered)
        taken |= {offered} if entry["event"] == "acknowledged" else set()
    return taken


@pytest.mark.parametrize("seed", range(8))
def test_of_two_robots_that_cannot_be_told_apart_only_the_one_heard_is_acknowledged(virtual_fleet, seed):
    fleet = virtual_fleet(run_settings(rounds=4), seed)
    fleet.names = {"second": "a"}
    # The poll that would settle it is always lost.
    fleet.tamper = lambda _, __, payload: (
        None if b'"newcomer":' in payload and b'"newcomer":null' not in payload else payload
    )
    fleet.start(COORDINATOR, "a", "second")
    fleet.run_until(lambda: fleet.progress.is_done)
    fleet.run_for(20)
    first, second = acknowledged(fleet.folder / "a"), acknowledged(fleet.folder / "second")
    assert len(first) + len(second) == 4
    assert len(fleet.messages(Poll)) < 200


def test_the_second_robot_with_a_name_says_so_and_keeps_its_state(tmp_path):
    create_run(tmp_path / "run", run_settings(continuous=True, rounds=3), first_weights())
    with Mosquitto(tmp_path) as broker, Threads(tmp_path, broker.url) as fleet:
        fleet.serve()
        first = fleet.join("a")
        fleet.join("b")
        wait_until(lambda: fleet.status().state == "idle")
        kept = (tmp_path / "b/state.safetensors").read_bytes()
        (tmp_path / "second").mkdir()
        (tmp_path / "second/state.safetensors").write_bytes(kept)
        with pytest.raises(UnfitError, match="another robot was in the run under this name first"):
            fleet.join("a", state=tmp_path / "second").result(60)
        wait_until(lambda: "a second robot came with the same name" in fleet.status().clients[0].reason)
        assert not first.done() and (tmp_path / "second/state.safetensors").read_bytes() == kept


def test_a_second_coordinator_names_the_first_and_leaves_its_robots_alone(tmp_path):
    for folder in ("first", "second"):
        create_run(tmp_path / folder / "run", run_settings(continuous=True, rounds=3), first_weights())
    with (
        Mosquitto(tmp_path) as broker,
        Threads(tmp_path / "first", broker.url) as first,
        Threads(tmp_path / "second", broker.url) as second,
    ):
        serving = first.serve()
        first.join("a")
        wait_until(lambda: first.status().state == "idle")
        with pytest.raises(BrokerError, match=r"another coordinator serves this fleet already.*first/run"):
            second.serve().result(60)
        assert not serving.done() and not second.status().clients and not read_history(second.run)
        assert not (tmp_path / "first/a/earlier").exists()
        first.stop.set()
        serving.result(60)
        second.serve()
        second.join("b")
        wait_until(lambda: second.status().state == "idle")


def claiming(name, since):
    """Returns a coordinator's claims just after it has connected, and the list of what it publishes."""
    sent = []
    claims = Claims(name, since, lambda payload, _retain: sent.append(payload))
    claims.connect(0)
    return claims, sent


def serving(name, since):
    claims, sent = claiming(name, since)
    assert claims.tick(10)
    retained = sent.pop()
    sent.clear()
    return claims, retained, sent


@pytest.mark.parametrize(("name", "waits"), [("here", False), ("elsewhere", True)])
def test_a_dead_coordinators_claim_keeps_nobody_out(name, waits):
    claims, sent = claiming("here", 100)
    claims.receive(serving(name, 0)[1], 0)
    claims.receive(b"\xff something of doctor's", 0)
    claims.receive(sent.pop(), 0)
    assert (claims.tick(0), claims.tick(10)) == (not waits, waits)


@pytest.mark.parametrize("hears_first", [0, 1])
def test_of_two_that_both_serve_the_later_yields(hears_first):
    pair = [serving("earlier", 1), serving("later", 2)]
    pair[hears_first][0].receive(pair[1 - hears_first][1], 20)
    (earlier, _, from_earlier), (later, _, from_later) = pair
    for payload in from_later:
        earlier.receive(payload, 20)
    with pytest.raises(BrokerError, match="'earlier'"):
        later.receive(from_earlier[0], 20)
    assert earlier.tick(20)  # It announces its run again.
