"""Robots that outlive a run."""

import shutil

import pytest

from coordinator.run import create_run, extend_run
from edge_client.federation.store import read_client
from shared.protocol.messages import Report
from shared.settings.choices import changed
from tests.federation.reference import assert_same_private
from tests.federation.standin import StandIn, first_weights, run_settings
from tests.federation.virtual import COORDINATOR


@pytest.fixture
def fleet(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=3))
    fleet.staying = {"a"}
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.processes[COORDINATOR].machine.is_over(fleet.now))
    return fleet


class Remembering(StandIn):
    def __init__(self):
        super().__init__()
        self.given = []

    def take_turn(self, turn, private):
        self.given.append(private)
        return super().take_turn(turn, private)


def replace_run(fleet, settings, weights):
    fleet.kill(COORDINATOR)
    fleet.run_for(3600)
    shutil.rmtree(fleet.run_folder)
    create_run(fleet.run_folder, settings, weights)
    fleet.learners["a"] = Remembering()
    fleet.start(COORDINATOR)
    fleet.run_until(lambda: fleet.progress.closed == 1)
    return fleet.learners["a"].given[0]


def test_a_robot_waits_quietly_and_takes_part_in_an_extension(fleet):
    fleet.sent.clear()
    fleet.run_for(300)
    assert len(fleet.messages(Report)) <= 10
    extend_run(fleet.run_folder, 2)
    fleet.run_for(60)
    assert (fleet.client_status("a").included, read_client(fleet.folder / "a").round) == (5, 6)
    assert not fleet.over


def test_a_robot_brings_what_it_learnt_into_the_next_run(fleet):
    before = read_client(fleet.folder / "a")
    given = replace_run(fleet, run_settings(seed=5, continuous=True), first_weights())
    assert before.private.fusion and not given.moments
    given.moments.update(before.private.moments)
    assert_same_private(given, before.private)
    assert read_client(fleet.folder / "a/earlier" / before.run).round == 4


@pytest.mark.parametrize(("choices", "width"), [({}, 30), ({"features.kind": "none"}, 40)])
def test_a_robot_starts_afresh_with_a_model_of_another_kind(fleet, choices, width):
    given = replace_run(fleet, changed(run_settings(), choices), first_weights(width))
    assert (given.weights, given.turns) == ({}, 0)
