"""Seeded schedules of loss, duplicates, reordering and crashes. None may change any result."""

import numpy as np
import pytest

from edge_client.federation.store import read_client
from shared.protocol.messages import Chunk, parse_from_client, parse_from_coordinator
from tests.federation.reference import assert_same_private, reference_run
from tests.federation.standin import StandIn, first_weights, run_settings
from tests.federation.virtual import COORDINATOR

NAMES = ("a", "b", "c")
SCHEDULES_A_TEST = 25


@pytest.mark.parametrize("first_seed", range(0, 100, SCHEDULES_A_TEST))
def test_a_bad_link_and_crashes_change_neither_the_model_nor_any_robots_state(virtual_fleet, first_seed):
    settings = run_settings(first_seed, rounds=3, per_round=2, min_clients=3, deadline_seconds=1e6)
    expected, crashes = reference_run(settings, first_weights(), NAMES), 0
    for seed in range(first_seed, first_seed + SCHEDULES_A_TEST):
        fleet = virtual_fleet(settings, seed)
        fleet.loss, fleet.duplication, fleet.disorder = (fleet.random.uniform(0, 0.25) for _ in range(3))
        fleet.crash_rate = fleet.random.choice([0, 0.003, 0.01])
        fleet.start(COORDINATOR, *NAMES)
        fleet.run_until(lambda: len(fleet.over) == len(NAMES))  # noqa: B023
        fleet.kill(COORDINATOR)

        status = fleet.status()
        assert (status.state, status.model_sha256) == ("done", expected.sha256), f"seed {seed}"
        assert sum(client.included for client in status.clients) == 6
        for name in NAMES:
            assert_same_private(read_client(fleet.folder / name).private, expected.privates[name])
        crashes += fleet.crashes
    assert crashes > 10


def test_a_replay_of_all_earlier_messages_changes_nothing(virtual_fleet):
    settings = run_settings(rounds=3, min_clients=3)
    fleet = virtual_fleet(settings)
    fleet.training_seconds = lambda name, _: 20 if name == "c" else 1
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: fleet.progress.closed == 1)
    earlier = list(fleet.sent)
    fleet.run_for(5)
    for message in earlier:
        fleet.send(*message)
    fleet.finish()
    expected = reference_run(settings, first_weights(), NAMES)
    assert fleet.status().model_sha256 == expected.sha256
    assert_same_private(read_client(fleet.folder / "a").private, expected.privates["a"])


@pytest.mark.parametrize("sender", [COORDINATOR, "a"])
def test_after_a_cut_only_missing_chunks_are_sent_again(virtual_fleet, sender):
    fleet = virtual_fleet(run_settings(rounds=1, upload_bits=32, download_bits=32))
    parse = parse_from_coordinator if sender == COORDINATOR else parse_from_client
    arrived, cut_until = [], []

    def cut_after_ten_chunks(by, _, payload):
        if len(arrived) == 10 and not cut_until:
            cut_until.append(fleet.now + 60)
        if cut_until and fleet.now < cut_until[0]:
            return None
        if by == sender and isinstance(chunk := parse(payload), Chunk) and chunk.round == 1:
            arrived.append(range(chunk.offset, chunk.offset + len(chunk.data)))
        return payload

    fleet.tamper = cut_after_ten_chunks
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    assert fleet.now > cut_until[0]
    carried = sorted(place for span in arrived for place in span)
    assert carried == list(range(len(carried))) and len(carried) > 9000


def test_a_clean_link_carries_each_chunk_once_and_idle_robots_fetch_nothing(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1, per_round=1, min_clients=3))
    fleet.start(COORDINATOR, *NAMES)
    fleet.finish()
    (record,) = fleet.history()
    for name in NAMES:
        chunks = [(chunk.round, chunk.offset) for chunk in fleet.messages(Chunk, COORDINATOR, name)]
        assert len(set(chunks)) == len(chunks)
        assert {number for number, _ in chunks} == ({1, 2} if name in record.cohort else {2})


def test_bytes_are_counted_for_each_recipient(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=2, min_clients=3))
    fleet.start(COORDINATOR, *NAMES)
    fleet.finish()
    fleet.run_for(2)
    for name in NAMES:
        down = [payload for _, to, payload in fleet.sent if to == name and b'"announcement"' not in payload]
        up = [payload for by, _, payload in fleet.sent if by == name]
        status = fleet.client_status(name)
        assert (status.bytes_down, status.bytes_up) == (sum(map(len, down)), sum(map(len, up)))
    assert 0 < sum(record.bytes_down for record in fleet.history()) < fleet.status().bytes_down


def test_the_coordinator_says_which_turn_is_the_last(virtual_fleet):
    fleet, turns = virtual_fleet(run_settings(rounds=2)), []
    fleet.learners["a"] = StandIn(lambda turn: turns.append((turn.round, turn.is_last)))
    fleet.tamper = lambda _, __, payload: payload.replace(b'"rounds":2', b'"rounds":1')
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    assert turns == [(1, False), (2, False), (3, True)]


class KeepsOtherTypes(StandIn):
    KEPT = {"site.names": np.arange(256, dtype=np.uint8), "site.views": np.array([0.1, 65504], np.float16)}  # noqa: RUF012

    def take_turn(self, turn, private):
        trained = super().take_turn(turn, private)
        trained.private.weights.update(self.KEPT | {"site.hashes": np.array([2**62])})
        return trained


@pytest.mark.filterwarnings("error")
def test_a_robot_keeps_tensors_of_other_types_as_they_are(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1))
    fleet.learners["a"] = KeepsOtherTypes()
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    for name, tensor in KeepsOtherTypes.KEPT.items():
        np.testing.assert_array_equal(
            read_client(fleet.folder / "a").private.weights[name], tensor, strict=True
        )
