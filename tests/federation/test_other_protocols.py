"""Peers with another protocol number, which are mocked by changing the number on the way."""

import pytest

from edge_client.turn import UnfitError, problem_of
from shared.protocol.messages import PROTOCOL, Chunk, Invite, Message, Will, encode_message
from tests.federation.standin import StandIn, run_settings
from tests.federation.virtual import COORDINATOR, with_protocol


@pytest.mark.parametrize(("number", "older"), [(1, "this robot"), (PROTOCOL + 1, "the coordinator")])
def test_a_robot_of_another_protocol_is_named_and_not_drawn_until_the_numbers_agree(
    virtual_fleet, number, older
):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2))
    fleet.tamper = lambda by, _, payload: with_protocol(payload, number) if by == "b" else payload
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_for(5)
    status = fleet.client_status("b")
    assert status.activity == "incompatible"
    assert f"protocol {number}" in status.reason and status.reason.endswith(f"upgrade {older}")
    assert fleet.status().reason == "1 of the 2 clients needed are present"
    assert fleet.messages(Message, COORDINATOR, "b") and not fleet.messages(Invite | Chunk, COORDINATOR)
    fleet.tamper = lambda _, __, payload: payload
    fleet.finish()
    assert (fleet.history()[0].included, fleet.client_status("b").reason) == (("a", "b"), "")


def test_no_round_waits_for_a_member_that_comes_back_with_another_protocol(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2))
    fleet.training_seconds = lambda *_: 10
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.cohort)
    fleet.kill("b")
    fleet.tamper = lambda by, to, payload: with_protocol(payload, 2) if "b" in (by, to) else payload
    fleet.start("b")
    fleet.run_for(15)
    assert "upgrade this robot" in fleet.history()[0].refused["b"]


def test_the_will_of_a_robots_earlier_release_does_not_cost_it_its_turn(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2))
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.cohort)
    fleet.send("b", COORDINATOR, encode_message(Will(protocol=1)))
    fleet.finish()
    assert fleet.history()[0].included == ("a", "b")


@pytest.mark.parametrize(("number", "older"), [(2, "the coordinator"), (PROTOCOL + 1, "this robot")])
def test_a_robot_says_once_what_to_upgrade_and_keeps_its_update_for_the_right_coordinator(
    virtual_fleet, caplog, number, older
):
    fleet, turns = virtual_fleet(run_settings(rounds=1)), []
    fleet.learners["a"] = StandIn(lambda turn: turns.append(turn.round))
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.processes["a"].participant.activity == "uploading")
    stored = (fleet.folder / "a/state.safetensors").read_bytes()
    fleet.tamper = lambda _, to, payload: with_protocol(payload, number) if to == "a" else None
    fleet.kill(COORDINATOR)
    fleet.start(COORDINATOR)
    fleet.run_for(300)
    (warning,) = [record.message for record in caplog.records if record.name.startswith("edge_client")]
    assert f"the coordinator speaks protocol {number}" in warning and f"upgrade {older};" in warning
    assert (fleet.folder / "a/state.safetensors").read_bytes() == stored
    fleet.tamper = lambda _, __, payload: payload
    fleet.finish()
    assert (fleet.history()[0].included, turns) == (("a",), [1, 2])


def test_a_robot_that_lacks_the_agent_says_so_and_holds_no_round_up(virtual_fleet):
    def refuse(_):
        raise UnfitError("there is no such agent", "agent")

    fleet = virtual_fleet(run_settings(rounds=1, min_clients=2))
    fleet.learners["b"] = StandIn(refuse)
    fleet.start(COORDINATOR, "a", "b")
    with pytest.raises(UnfitError) as caught:
        fleet.run_for(60)
    fleet.processes.pop("b").leave(problem_of(caught.value))  # as `join` does
    fleet.run_for(15)
    assert "cannot train the run's agent" in fleet.history()[0].refused["b"]
