"""Whole runs with a mock that flips its updates, on the virtual clock."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

from coordinator.aggregation.concerns import concerns
from coordinator.run import read_global
from edge_client.agents import choose_settings
from edge_client.turn import PersonalState, Trained
from shared.settings.choices import choice_in_flag
from tests.edgenavi.experiments.reporting.pages import page_of, part, rows
from tests.edgenavi.experiments.reporting.runs import record
from tests.federation.standin import run_settings
from tests.federation.virtual import COORDINATOR

BAD = "<b>bad"


class Pulling:
    """Goes a share of the way to a model of all ones."""

    def __init__(self, share, episodes=100):
        self.share, self.episodes = np.float32(share), episodes

    def take_turn(self, turn, private):
        weights = {name: g + self.share * (1 - g) for name, g in turn.global_weights.items()}
        return Trained(PersonalState(weights), self.episodes, 0)


def run_fleet(virtual_fleet, rule, bad):
    plain_steps = {"server_rate": 4, "final_server_share": 1, "server_momentum": 0}
    fleet = virtual_fleet(run_settings(rounds=5, min_clients=5, aggregation=rule, **plain_steps))
    fleet.learners |= {name: Pulling(0.05) for name in "abc"} | {"big": Pulling(0.15, 1000), BAD: bad}
    fleet.start(COORDINATOR, *fleet.learners)
    fleet.finish()
    return fleet, read_global(fleet.run_folder)["projection.weight"].mean()


@pytest.mark.parametrize("rule", ["clipped-mean", "trimmed-mean"])
@pytest.mark.parametrize("bad", [Pulling(-0.05, 10_000), Pulling(-0.25), Pulling(2)])
def test_one_bad_robot_does_not_move_the_model_and_it_alone_is_named(virtual_fleet, rule, bad):
    fleet, reached = run_fleet(virtual_fleet, rule, bad)
    assert [client.name for client in fleet.status().clients if client.concern] == [BAD]
    # Each round goes 4 * 0.05 of the way. With two on the high side, the trimmed mean keeps the big house.
    least = 1 - 0.8**5 - 0.02
    assert least < reached < (1 if rule == "trimmed-mean" else least + 0.04)


def test_a_robots_record_outlasts_a_restart_and_one_update_that_agrees(virtual_fleet):
    class Mending:
        """Sends large updates: against the rest, then at right angles to them, but once with them."""

        def take_turn(self, turn, private):
            along = {1: -0.02, 4: 0.02}.get(turn.round, 0)
            return moved(turn, np.array([along] * 4 + [0, 0, 0, 0.1], np.float32), episodes=1000)

    class Steady:
        def __init__(self, place):
            self.delta = 0.03 * np.eye(8, dtype=np.float32)[place]

        def take_turn(self, turn, private):
            return moved(turn, self.delta, episodes=100)

    def moved(turn, delta, episodes):
        weights = {name: tensor.copy() for name, tensor in turn.global_weights.items()}
        weights["projection.weight"][0, :8] += delta
        return Trained(PersonalState(weights), episodes, 0)

    fleet = virtual_fleet(run_settings(rounds=5, min_clients=5, aggregation="clipped-mean", upload_bits=32))
    fleet.learners |= {name: Steady(place) for place, name in enumerate("abcd")} | {BAD: Mending()}
    fleet.training_seconds = lambda *_: 5
    fleet.start(COORDINATOR, *fleet.learners)
    fleet.run_until(lambda: fleet.progress.closed == 1)
    fleet.kill(COORDINATOR)
    fleet.start(COORDINATOR)
    fleet.finish()
    assert [list(each.bounded) for each in fleet.history()] == [[BAD], [BAD], [BAD], [], [BAD]]


def test_a_small_fleets_steps_shrink_with_its_turns_across_a_restart(virtual_fleet):
    steps = {"server_rate": 1, "final_server_share": 0, "server_momentum": 0, "download_bits": 32}
    fleet = virtual_fleet(run_settings(rounds=4, min_clients=2, decay_turns=2, max_delta_rms=9, **steps))
    first = read_global(fleet.run_folder)["projection.weight"].mean()
    fleet.learners |= {name: Pulling(0.5) for name in "ab"}
    fleet.training_seconds = lambda *_: 5
    fleet.start(COORDINATOR, "a", "b")
    fleet.run_until(lambda: fleet.progress.closed == 2)
    fleet.kill(COORDINATOR)
    fleet.start(COORDINATOR)
    fleet.finish()
    left = (1 - first) * (1 - 0.5) * (1 - 0.75 * 0.5)  # The rates are 1, 0.75, 0 and 0.
    assert 1 - read_global(fleet.run_folder)["projection.weight"].mean() == pytest.approx(left, abs=0.01)


def test_the_plain_mean_follows_the_bad_robot(virtual_fleet):
    assert run_fleet(virtual_fleet, "mean", Pulling(-0.05, 10_000))[1] < 0


def test_status_and_the_report_name_the_robot(virtual_fleet, cli):
    fleet, _ = run_fleet(virtual_fleet, "clipped-mean", Pulling(-0.05))
    why = fleet.client_status(BAD).concern
    assert why.startswith("5 of its last 5 updates stood out; in round 5 it pointed against the rest")
    assert f"Check {BAD}: {why}." in cli("coordinator", "status", fleet.run_folder).stdout
    printed = json.loads(cli("coordinator", "status", fleet.run_folder, "--json").stdout)
    assert printed["clients"][0]["concern"] == why
    assert rows(part(page_of(fleet.run_folder), "robots-to-check"))[1:] == [[BAD, why]]


@pytest.mark.parametrize(
    ("noted", "rounds", "is_named"),
    [(1, 1, False), (2, 6, True), (2, 7, False), (100, 108, True), (100, 109, False)],
)
def test_only_a_robot_that_stood_out_often_and_lately_is_named(noted, rounds, is_named):
    history = [replace(record(n, ("a",)), bounded={"a": "odd"} if n < noted else {}) for n in range(rounds)]
    assert bool(concerns(history)) == is_named


@pytest.mark.parametrize(
    ("preset", "rule"), [("planner", "clipped-mean"), ("edge", "clipped-mean"), ("paper", "mean")]
)
def test_each_presets_rule(preset, rule):
    assert choose_settings([choice_in_flag(f"preset={preset}")]).federation.aggregation == rule
