"""Quorum, deadlines, and robots that come and go, on the virtual clock."""

import json
import shutil

from coordinator.run import create_run
from edge_client.federation.store import read_client
from shared.protocol.messages import Chunk, Invite
from tests.federation.reference import assert_same_private, reference_run
from tests.federation.standin import first_weights, run_settings
from tests.federation.virtual import COORDINATOR

NAMES = ("a", "b", "c")


def test_a_round_closes_at_the_deadline_and_the_late_update_leaves_no_residual(virtual_fleet):
    settings = run_settings(rounds=4, min_clients=3, deadline_seconds=60)
    fleet = virtual_fleet(settings)
    fleet.training_seconds = lambda name, number: 70 if (name, number) == ("c", 2) else 1
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: fleet.progress.closed == 2)
    assert 60 < fleet.now < 66
    fleet.run_for(2)
    assert "missed the deadline of round 2 (training)" in fleet.client_status("c").reason

    fleet.finish()
    assert [record.missing for record in fleet.history()] == [(), ("c",), (), ()]
    assert fleet.status().model_sha256 == reference_run(settings, first_weights(), NAMES, {(2, "c")}).sha256
    log = map(json.loads, (fleet.folder / "c/sent.jsonl").read_text().splitlines())
    assert [(line["round"], line["reason"]) for line in log if line["event"] == "refused"] == [
        (2, "its update is for round 2, which is not open")
    ]


def test_without_a_quorum_the_model_stays_until_the_robots_return(virtual_fleet):
    settings = run_settings(rounds=2, min_clients=3, deadline_seconds=20)
    fleet = virtual_fleet(settings)
    first = fleet.status().model_sha256
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: fleet.progress.cohort)
    fleet.kill("b")
    fleet.kill("c")
    fleet.run_for(300)
    status = fleet.status()
    assert (status.state, status.round, status.model_sha256) == ("waiting", 0, first)
    assert (
        status.reason == "round 1 has no quorum: 1 of 3 delivered, and 1 of the 3 clients needed are present"
    )

    fleet.start("b", "c")
    fleet.finish()
    assert fleet.status().model_sha256 == reference_run(settings, first_weights(), NAMES).sha256


def test_a_missed_quorum_brings_others_in_and_keeps_the_updates_that_came(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1, per_round=2, min_clients=2, quorum=1, deadline_seconds=20))
    fleet.start(*NAMES, COORDINATOR)
    fleet.run_until(lambda: fleet.progress.cohort)
    stayer, leaver = fleet.progress.cohort
    fleet.kill(leaver)
    fleet.finish()
    assert set(fleet.history()[0].included) == set(NAMES) - {leaver}
    assert read_client(fleet.folder / stayer).private.turns == 2


def test_a_robot_may_join_late_leave_and_return_many_rounds_later(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=30, deadline_seconds=10))
    fleet.start(COORDINATOR, "a")
    for closed, change in ((3, fleet.start), (6, fleet.kill), (25, fleet.start)):
        fleet.run_until(lambda: fleet.progress.closed == closed)  # noqa: B023
        change("b")
    fleet.finish()
    rounds = [record.round for record in fleet.history() if "b" in record.included]
    assert {5, 6, 27, 30} <= set(rounds) <= {4, 5, 6, 26, 27, 28, 29, 30}
    assert read_client(fleet.folder / "b").private.turns == len(rounds) + 1


def test_a_restart_does_not_shrink_a_cohort_even_below_min_clients(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=6))
    fleet.start(COORDINATOR, *NAMES)
    for closed, victim in ((2, COORDINATOR), (4, "b")):
        fleet.run_until(lambda: fleet.progress.closed == closed)  # noqa: B023
        fleet.kill(victim)
        fleet.tamper = lambda by, _, payload: None if by == "c" else payload
        fleet.run_for(5)
        fleet.start(victim)
        fleet.run_for(10)
        fleet.tamper = lambda by, _, payload: payload
    fleet.finish()
    assert [record.included for record in fleet.history()[1:]] == [NAMES] * 5


def test_the_deadline_stands_still_while_the_broker_is_away(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1, min_clients=3, deadline_seconds=20))
    fleet.training_seconds = lambda name, _: 110 if name == "c" else 1
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_for(5)
    fleet.processes[COORDINATOR].disconnect()
    fleet.run_for(100)
    fleet.processes[COORDINATOR].connect()
    fleet.finish()
    assert fleet.history()[0].included == NAMES


def test_a_robot_that_falls_silent_is_no_longer_drawn(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=20, deadline_seconds=30))
    fleet.start(*NAMES, COORDINATOR)
    fleet.run_until(lambda: fleet.progress.closed == 2)
    del fleet.processes["c"]  # without a will
    fleet.finish()
    assert fleet.history()[-1].cohort == ("a", "b")
    assert fleet.client_status("c").activity == "lost"


def test_a_latecomer_gets_the_final_model_and_a_finished_robot_does_not_train_twice(virtual_fleet):
    settings = run_settings(rounds=2)
    fleet = virtual_fleet(settings)
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    fleet.kill(COORDINATOR)
    fleet.sent.clear()
    fleet.start(COORDINATOR, "a", "late")
    fleet.finish()
    late = read_client(fleet.folder / "late")
    assert (late.is_final, late.model_sha256, late.private.turns) == (True, fleet.status().model_sha256, 1)
    assert fleet.messages(Invite, COORDINATOR, "a") and not fleet.messages(Chunk, COORDINATOR, "a")
    expected = reference_run(settings, first_weights(), ["a"])
    assert_same_private(read_client(fleet.folder / "a").private, expected.privates["a"])


def test_a_robot_notices_a_replaced_run_and_keeps_the_state_of_the_old_one(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=50))
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.progress.closed == 3)
    old_run = fleet.progress.run
    fleet.kill(COORDINATOR)
    shutil.rmtree(fleet.run_folder)
    create_run(
        fleet.run_folder, settings := run_settings(seed=1, rounds=2), weights := first_weights(width=30)
    )
    fleet.start(COORDINATOR)
    fleet.finish()
    assert fleet.status().model_sha256 == reference_run(settings, weights, ["a"]).sha256
    assert read_client(fleet.folder / "a/earlier" / old_run).round == 3


def test_fetching_and_uploading_are_paced_however_large_the_cohort(virtual_fleet):
    names = [f"r{number}" for number in range(60)]
    fleet = virtual_fleet(run_settings(rounds=1, per_round=60, min_clients=60))
    fleet.training_seconds = lambda *_: 1
    bursts = {}

    def count_chunks(by, _, payload):
        if payload.startswith(b'{"type":"chunk"'):
            moment = (by == COORDINATOR, round(fleet.now, 3))
            bursts[moment] = bursts.get(moment, 0) + 1
        return payload

    fleet.tamper = count_chunks
    fleet.start(COORDINATOR, *names)
    fleet.finish()
    assert len(fleet.history()[0].included) == 60
    assert max(count for (down, _), count in bursts.items() if down) <= 16 * 8
    assert max(count for (down, _), count in bursts.items() if not down) <= 64
