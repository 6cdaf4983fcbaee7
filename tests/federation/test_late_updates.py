"""A continuous run weighs a late update down, and keeps it."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from coordinator.run import read_weights
from edge_client.federation.conditions import Watcher
from edge_client.turn import PersonalState, Trained
from shared.protocol.messages import Chunk, Report, encode_message
from tests.federation.standin import first_weights, run_settings
from tests.federation.virtual import COORDINATOR, VirtualFleet

EXACT = {
    "server_rate": 1,
    "final_server_share": 1,
    "server_momentum": 0,
    "upload_bits": 32,
    "download_bits": 32,
}


class Adding:
    """Moves every weight by the same amount in each round."""

    def __init__(self, amount):
        self.amount = np.float32(amount)

    def take_turn(self, turn, private):
        moved = {name: tensor + self.amount for name, tensor in turn.global_weights.items()}
        return Trained(PersonalState(moved, turns=private.turns + 1), episodes=1, loss=1.0)


def late_rounds(fleet):
    return [record for record in fleet.history() if record.late]


@pytest.mark.parametrize("restarts", [(), ("slow",), ("slow", COORDINATOR)])
def test_an_update_from_many_rounds_ago_starts_a_round_and_counts_by_its_age(virtual_fleet, restarts):
    fleet = virtual_fleet(
        run_settings(continuous=True, rounds=8, deadline_seconds=10, min_clients=2, **EXACT)
    )
    fleet.learners = {"fast": Adding(0), "slow": Adding(0.03)}
    fleet.training_seconds = lambda *_: 1
    fleet.start("slow", "fast", COORDINATOR)
    fleet.run_until(lambda: fleet.processes["slow"].participant.activity == "training")
    fleet.tamper = lambda sender, receiver, payload: None if "slow" in (sender, receiver) else payload
    fleet.run_until(lambda: fleet.progress.closed == 8)
    fleet.run_until_idle()
    assert fleet.progress.closed == 8
    for name in restarts:
        fleet.kill(name)
        fleet.start(name)
    fleet.tamper, fleet.learners["slow"] = lambda *message: message[2], Adding(0)
    fleet.run_until(lambda: fleet.progress.closed == 9)
    (record,) = late_rounds(fleet)
    assert (record.late, record.included) == ({"slow": 8}, ("fast", "slow"))
    moved = read_weights(fleet.run_folder)["critic.weight"] - first_weights()["critic.weight"]
    rate = (8 / 9) ** 2  # one round past the schedule
    np.testing.assert_allclose(moved, rate * 0.03 / 2 / np.sqrt(1 + 8 / 3), atol=1e-6)  # one of two
    fleet.run_until_idle()
    assert len(late_rounds(fleet)) == 1


def test_robots_that_are_always_late_lose_no_update_and_let_the_run_go_idle(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=10, deadline_seconds=5, min_clients=4))
    fleet.training_seconds = lambda name, _: {"a": 1, "b": 1, "c": 17, "d": 23}[name]
    fleet.start(COORDINATOR, *"abcd")
    fleet.run_until_idle()
    for name in "cd":
        log = (fleet.folder / name / "sent.jsonl").read_text()
        assert log.count("offered") == log.count("acknowledged") == fleet.client_status(name).included >= 3
    assert late_rounds(fleet)


def test_a_robot_whose_place_late_updates_filled_is_not_blamed(virtual_fleet, caplog):
    settings = run_settings(continuous=True, rounds=30, deadline_seconds=5, min_clients=2, per_round=2)
    fleet = virtual_fleet(settings)
    fleet.training_seconds = lambda *_: 12
    fleet.start(COORDINATOR, *"abcdefgh")
    fleet.run_until(lambda: fleet.progress.closed >= 20)
    assert any(record.missing and record.seconds < 1 for record in fleet.history())
    assert "missed the deadline" not in caplog.text


def test_the_schedule_grows_by_what_late_updates_lose_also_across_a_restart(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=30, deadline_seconds=5, min_clients=4))
    fleet.learners = dict.fromkeys("abcd", Adding(0))
    fleet.training_seconds = lambda name, _: {"a": 1, "b": 1, "c": 7, "d": 7}[name]
    fleet.start(COORDINATOR, *"abcd")
    fleet.run_until(lambda: fleet.progress.closed == 2)
    fleet.run_until(lambda: fleet.progress.scheduled_episodes == 4)
    before, first = fleet.progress, fleet.progress.closed
    fleet.run_until(lambda: fleet.progress.closed == first + 10)
    fleet.kill(COORDINATOR)
    fleet.start(COORDINATOR)
    fleet.run_until(lambda: fleet.progress.closed == first + 20)
    lost = sum(
        s / (3 + s) / len(each.included) for each in fleet.history()[first:] for s in each.late.values()
    )
    then, now = (p.settings.federation.schedule_start + p.lost_share for p in (before, fleet.progress))
    assert now - then == pytest.approx(lost) and lost > 1


def test_an_upload_goes_on_across_the_end_of_a_round(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=5, deadline_seconds=3, min_clients=2, **EXACT))
    fleet.training_seconds, passed = lambda *_: 0.1, []

    def stall_after_ten_chunks(sender, _, payload):
        if sender == "b" and b'"chunk"' in payload:
            if len(passed) == 10 and fleet.progress.closed < 3:
                return None
            passed.append(payload.partition(b"\n")[2])
        return payload

    fleet.tamper = stall_after_ten_chunks
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.client_status("b").included if fleet.progress.closed > 3 else False)
    assert late_rounds(fleet)[0].late["b"] >= 3 and passed.count(passed[0]) == 1


def test_a_robot_cannot_count_in_more_rounds_than_it_is_drawn_for(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True, rounds=3))
    fleet.start(COORDINATOR, "a")
    fleet.run_until_idle()
    included = fleet.client_status("a").included
    for report in fleet.messages(Report, "a"):
        if report.offer:
            fleet.send("a", COORDINATOR, encode_message(report))
    fleet.run_for(60)
    assert (fleet.client_status("a").included, fleet.status().state) == (included, "idle")


def test_a_stored_update_is_not_offered_once_one_of_its_layers_is_pinned(virtual_fleet):
    fleet = virtual_fleet(run_settings(continuous=True))
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.processes["a"].participant.activity == "uploading")
    fleet.kill("a")
    fleet.kill(COORDINATOR)
    fleet.sent.clear()
    fleet.pins["a"] = ["critic"]
    fleet.start("a")
    fleet.run_for(10)
    assert {report.activity for report in fleet.messages(Report, "a")} == {"idle"}


def test_the_stored_sample_goes_on_with_the_late_update_that_it_holds(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "samples/continuous-v2", tmp_path, dirs_exist_ok=True)
    fleet = VirtualFleet(tmp_path)
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.closed == 4)
    assert fleet.history()[3].late == {"b": 3} and not fleet.messages(Chunk, "b")
    fleet.run_until_idle()
    fleet.kill(COORDINATOR)
    conditions = SimpleNamespace(digest=lambda: "d", may_train=lambda: True, health=lambda: None)
    with Watcher(conditions, tmp_path / "a") as watcher:
        assert watcher.conditions.revision == "fae41443785097ac"
