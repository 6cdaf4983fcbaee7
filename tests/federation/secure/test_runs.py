"""Secure runs with an honest coordinator, on the virtual clock."""

import json
import shutil

import numpy as np
import pytest

from coordinator.run import extend_run, read_weights
from coordinator.store.database import open_database
from edge_client.federation.store import read_client
from edge_client.turn import PersonalState, Trained
from shared.protocol.messages import Report
from tests.federation.secure.fleet import WEIGHTS, admit, secure_settings
from tests.federation.standin import StandIn
from tests.federation.virtual import COORDINATOR, with_protocol

AS_IT_COMES = {"server_rate": 1, "server_momentum": 0, "download_bits": 32}


class Shifter:
    """Moves every weight by one amount."""

    def __init__(self, shift, personal=(), episodes=7):
        self.shift, self.personal, self.episodes = np.float32(shift), personal, episodes

    def take_turn(self, turn, private):
        weights = {name: tensor + self.shift for name, tensor in turn.global_weights.items()}
        return Trained(PersonalState(weights, personal=self.personal, turns=1), self.episodes, 1.0)


def movement(fleet):
    return {name: tensor - WEIGHTS[name] for name, tensor in read_weights(fleet.run_folder).items()}


def stall(fleet):
    with open_database(fleet.run_folder) as database:
        return database.stall()


def is_asking_for_the_sum(fleet):
    return any(by == COORDINATOR and b'"is_trial":false' in payload for by, _, payload in fleet.sent)


def test_each_layer_moves_by_the_equal_mean_of_its_senders_if_they_are_enough(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1, min_clients=4, **AS_IT_COMES), "abcd", keyholders=2)
    fleet.learners = {
        "a": Shifter(0.01),
        "b": Shifter(0.02, episodes=9000),
        "c": Shifter(0.03, ("critic",)),
        "d": Shifter(0.04, ("critic", "projection")),
    }
    fleet.start_all()
    fleet.finish()
    moved = movement(fleet)
    assert moved["decoder_lstm.weight"] == pytest.approx(0.025, abs=1e-3)
    assert moved["projection.weight"] == pytest.approx(0.02, abs=1e-3)
    assert not moved["critic.weight"].any()
    # Neither the episodes nor the layers kept show in what a robot says.
    offers = [report.offer for name in "abcd" for report in fleet.messages(Report, name) if report.offer]
    sizes = {(o.episodes, o.update.size, *(len(seal.box) for seal in o.seals)) for o in offers}
    assert sizes == {(1, 2 * sum(tensor.size for tensor in WEIGHTS.values()), 84, 84)}


def test_losses_and_crashes_of_any_party_do_not_change_the_model(secure_fleet):
    settings = secure_settings(rounds=3, min_clients=4, quorum=1, deadline_seconds=1e5)
    calm = secure_fleet(settings, "abcd")
    calm.start_all()
    calm.finish()
    for seed in range(3):
        fleet = secure_fleet(settings, "abcd", keyholders=2, seed=seed)
        fleet.start_all()
        fleet.loss, fleet.duplication, fleet.disorder, fleet.crash_rate = 0.1, 0.1, 0.05, 0.02
        fleet.run_until(lambda fleet=fleet: fleet.status().round == 3, 50_000)
        assert fleet.crashes > 5
        assert fleet.status().model_sha256 == calm.status().model_sha256


def test_a_lost_key_holder_stalls_the_run_until_it_is_back(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1), "abc", keyholders=2)
    there, lost = fleet.keyholders
    fleet.start(COORDINATOR, there, *"abc")
    fleet.run_for(60)
    assert fleet.status().round == 0
    assert stall(fleet) == f"round 1 waits for an answer from the key holder {lost}"
    fleet.start(lost)
    fleet.finish()
    assert (stall(fleet), fleet.history()[0].included) == ("", tuple("abc"))


def test_a_straggler_cannot_change_the_robots_once_a_key_holder_is_asked(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1, min_clients=4, deadline_seconds=20), "abcd")
    fleet.training_seconds = lambda name, number: 30 if name == "d" else 1
    fleet.start_all()
    fleet.run_until(lambda: is_asking_for_the_sum(fleet))
    fleet.run_for(0.1)
    fleet.kill(COORDINATOR)
    fleet.run_for(30)
    fleet.start(COORDINATOR)
    fleet.finish()
    assert fleet.history()[0].included == tuple("abc")


def test_a_robot_that_one_key_holder_has_not_admitted_is_left_out_and_the_rest_are_summed(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1, min_clients=4), "abcd", keyholders=2)
    name, keyholder = next(iter(fleet.keyholders.items()))
    keyholder.admit("d")  # anew, so the file that the robot has no longer counts
    fleet.start_all()
    fleet.finish()
    (record,) = fleet.history()
    assert (record.included, record.refused) == (
        tuple("abc"),
        {"d": f"{name} rejects it: 'it is not admitted'"},
    )


def test_too_few_robots_for_a_sum_are_no_quorum(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1, quorum=0.1, deadline_seconds=10), "abc")
    fleet.training_seconds = lambda name, number: 1000 if name == "c" else 1
    fleet.start_all()
    fleet.run_for(40)
    assert "no quorum: 2 of 3" in fleet.status().reason


def test_a_restored_coordinator_gets_no_second_sum_and_the_run_goes_on(secure_fleet, tmp_path):
    fleet = secure_fleet(secure_settings(rounds=2, min_clients=3), "abcd")
    shutil.copytree(fleet.run_folder, tmp_path / "backup")
    fleet.start(COORDINATOR, *fleet.keyholders, *"abc")
    fleet.run_until(lambda: fleet.progress.closed == 1)
    for name in (COORDINATOR, "c"):
        fleet.kill(name)
    shutil.rmtree(fleet.run_folder)
    shutil.copytree(tmp_path / "backup", fleet.run_folder)
    fleet.start(COORDINATOR, "d")
    fleet.run_until(lambda: fleet.progress.is_done)
    assert [record.included for record in fleet.history()] == [(), tuple("abd")]


def test_extending_a_run_in_the_middle_of_a_round_only_repeats_turns(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1), "abc")
    fleet.start(COORDINATOR, *"abc")
    fleet.run_for(20)
    extend_run(fleet.run_folder, 1)
    fleet.run_for(1)
    fleet.start(*fleet.keyholders)
    fleet.finish()
    assert [record.included for record in fleet.history()] == [tuple("abc")] * 2


def test_a_sum_that_clipped_deltas_cannot_give_leaves_the_model_alone(secure_fleet, monkeypatch):
    wrong = np.random.default_rng(0).integers(-(2**15), 2**15, 2000, np.int16)
    monkeypatch.setattr(
        "edge_client.federation.turns.clipped_integers", lambda *given: wrong[: given[3].size]
    )
    fleet = secure_fleet(secure_settings(rounds=1), "abc")
    fleet.start_all()
    fleet.finish()
    assert not any(moved.any() for moved in movement(fleet).values())


def test_a_robot_whose_training_diverges_looks_like_any_other(secure_fleet):
    fleet = secure_fleet(secure_settings(rounds=1, **AS_IT_COMES), "abc")
    fleet.learners = {"a": Shifter(0.03), "b": Shifter(0.03), "c": Shifter(np.nan)}
    fleet.start_all()
    fleet.finish()
    assert not any(report.problem for report in fleet.messages(Report, "c"))
    assert movement(fleet)["critic.weight"] == pytest.approx(0.02, abs=1e-3)
    assert np.isfinite(read_client(fleet.folder / "c").private.weights["critic.weight"]).all()


@pytest.mark.parametrize(("keyholders", "adders"), [(1, 2), (2, 2), (3, 3)])
def test_at_least_two_parties_each_add_the_whole_noise(secure_fleet, keyholders, adders):
    fleet = secure_fleet(secure_settings({"noise": 0.5}, rounds=1, **AS_IT_COMES), "abc", keyholders)
    fleet.learners = dict.fromkeys("abc", Shifter(0, ("projection",)))
    fleet.start_all()
    fleet.finish()
    noise = 3 * np.concatenate([moved.ravel() for moved in movement(fleet).values()])
    # The margin is seven standard errors. It would not hold if the layer that all keep had no noise.
    assert noise.std() == pytest.approx(0.5 * 0.05 * np.sqrt(noise.size * adders), rel=0.15)


def test_a_budget_holds_across_restarts_and_the_robot_still_gets_the_last_model(secure_fleet):
    fleet = secure_fleet(secure_settings({"noise": 4}, rounds=4, min_clients=4), "abcd")
    admit(fleet.folder / "d", "d", fleet.keyholders.values(), epsilon=3.5)  # Two turns cost 3.3.
    fleet.learners["d"] = StandIn()
    fleet.start_all()
    for closed in (1, 2, 3):
        fleet.run_until(lambda closed=closed: fleet.progress.closed == closed)
        fleet.kill("d")
        fleet.start("d")
    fleet.finish()
    assert ["d" in record.included for record in fleet.history()] == [True, True, False, False]
    assert "privacy budget" in fleet.history()[-1].refused["d"]
    sent = [json.loads(line) for line in (fleet.folder / "d/sent.jsonl").read_text().splitlines()]
    assert max(line.get("epsilon", 0) for line in sent) == pytest.approx(3.31, abs=0.01)
    assert read_client(fleet.folder / "d").is_final


@pytest.mark.parametrize(("number", "older"), [(2, "the coordinator"), (99, "this key holder")])
def test_a_key_holder_says_once_what_to_upgrade_and_then_serves_the_right_coordinator(
    secure_fleet, caplog, number, older
):
    fleet = secure_fleet(secure_settings(rounds=1), "abc")
    fleet.tamper = lambda _, to, sent: with_protocol(sent, number) if to in fleet.keyholders else sent
    fleet.start_all()
    fleet.run_for(60)
    (warning,) = [record.message for record in caplog.records if "keyholder" in record.name]
    assert f"the coordinator speaks protocol {number}" in warning and f"upgrade {older};" in warning
    assert "waits for an answer from the key holder" in fleet.status().reason
    fleet.tamper = lambda _, __, payload: payload
    fleet.finish()
    assert fleet.history()[0].included == ("a", "b", "c")


@pytest.mark.parametrize("noise", [0, 1])
def test_a_word_table_that_too_few_share_gets_neither_their_words_nor_noise(secure_fleet, noise):
    fleet = secure_fleet(secure_settings({"noise": noise, "word_noise": 1.5}, rounds=1, min_clients=3), "abc")
    fleet.sharing_words = {"a"}
    fleet.start_all()
    fleet.finish()
    moved = movement(fleet)
    assert moved["critic.weight"].any() and not moved["word_embedding.table"].any()
