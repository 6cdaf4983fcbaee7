"""The bundle of a planner's robot, from the state that its turns store."""

import errno
import os
from contextlib import closing

import pytest

from edge_client import robot as robots
from edge_client.agents import agent_for, choose_settings
from edge_client.agents.planner import trials
from edge_client.federation.store import ClientStore, Stored, TurnRecord
from edge_client.runtime.bundle import read_bundle
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Trained
from shared.protocol.codec import decode, encode
from sim_bridges.data.folder import DataFolder
from tests.brokers import wait_until
from tests.edge_client.agents.planner.office import write_office

SETTINGS = choose_settings([], "planner")
BASE = agent_for(SETTINGS).initial_weights()
SHOWN = [
    {"instruction": "zoomies", "path": ["c1", "kitchen"]},
    {"instruction": "brew", "path": ["c2", "lab"]},
]


@pytest.fixture(autouse=True)
def fewer_trials(monkeypatch):
    few = [(site, episodes[:20]) for site, episodes in trials.made_up_trials()[-2:]]
    monkeypatch.setattr(trials, "made_up_trials", lambda: few)


def site(folder, demonstrations=()):
    return TrainingData(DataFolder(write_office(folder / "office", demonstrations)), ["office"])


def store_turn(folder, weights, number=1, last=True):
    fields = {"run": "0" * 16, "client": "a", "model_sha256": "", "episodes": 1, "layers": ()}
    record = TurnRecord(settings=SETTINGS, round=number, last=last, **fields)
    (folder / "state").mkdir(exist_ok=True)
    ClientStore(folder / "state").commit(Stored(record, PersonalState(weights)))
    return folder / "state"


def without(layer):
    return {name: tensor * (not name.startswith(layer)) for name, tensor in BASE.items()}


def test_a_site_with_no_demonstrations_refuses_a_worse_model_and_takes_one_that_is_as_good(tmp_path):
    data, bundle = site(tmp_path), tmp_path / "bundle"
    robots.train_alone(data, SETTINGS, bundle)
    robot, trained = robots.Robot(data, export=bundle), read_bundle(bundle)
    for damaged in ("reader", "step_encoder"):
        robot.export(store_turn(tmp_path, without(damaged)))
        assert read_bundle(bundle) == trained and robot.health().faults == {"model_worse"}
    robot.export(store_turn(tmp_path, decode(encode(BASE, 8)), 7))
    assert read_bundle(bundle).origin.round == 7 and not robot.health().faults


def test_an_export_to_a_full_disk_is_a_fault_and_is_tried_again_with_no_further_turn(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(robots, "_FIRST_RETRY_SECONDS", 0.2)
    state, bundle = store_turn(tmp_path, BASE), tmp_path / "bundle"
    with closing(robots.Robot(site(tmp_path), export=bundle)) as robot:
        with monkeypatch.context() as disk:
            disk.setattr(os, "fsync", full)
            robot.export(state)
            assert robot.health().faults == {"bundle_behind"} and "No space" in robot.export_failure
        wait_until(lambda: not robot.health().faults)
    assert read_bundle(bundle).origin.round == 1


@pytest.mark.parametrize(("shares_words", "last", "own_turns"), [(0, 0, 1), (1, 0, 0), (0, 1, 0)])
def test_a_bundle_comes_from_a_turn_on_the_true_words_of_all_of_a_small_sites_demonstrations(
    tmp_path, monkeypatch, shares_words, last, own_turns
):
    turns, offers = [], []

    def take_turn(learner, turn, private):
        turns.append((turn.is_last, len(learner._source(SETTINGS)[0])))
        return Trained(PersonalState({}), 1, 0.0)

    monkeypatch.setattr("edge_client.local_trainer.LocalTrainer.take_turn", take_turn)
    monkeypatch.setattr(
        "edge_client.export.promotion.BundlePromoter.offer", lambda *given: offers.append(given[2])
    )
    robot = robots.Robot(site(tmp_path, SHOWN), export=tmp_path / "bundle", shares_words=shares_words)
    robot.export(store_turn(tmp_path, BASE, last=bool(last)))
    assert turns == [(True, 2)] * own_turns and [bool(weights) for weights in offers] == [not own_turns]
