"""What an operator and a robot's owner can do to a live run, on the virtual clock."""

import json
import shutil
from pathlib import Path

import pytest

from coordinator.aggregation.aggregator import Aggregator
from coordinator.run import extend_run, pause_run, resume_run, stop_run
from coordinator.store.database import open_database
from edge_client.federation.store import read_client
from edge_client.turn import UnfitError
from shared.errors import BrokerError
from shared.protocol.messages import Chunk
from shared.settings.choices import changed
from shared.settings.schedule import is_warming_up
from tests.federation.reference import reference_run
from tests.federation.standin import StandIn, first_weights, run_settings
from tests.federation.virtual import COORDINATOR, VirtualFleet

NAMES = ("a", "b")


def with_one_update_delivered(virtual_fleet, settings):
    fleet = virtual_fleet(settings)
    fleet.training_seconds = lambda name, _: 15 if name == "b" else 1
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: fleet.progress.closed == 1)
    fleet.run_for(5)
    with open_database(fleet.run_folder) as database:
        assert [name for name, verdict in database.verdicts().items() if verdict.offer] == ["a"]
    return fleet


def test_a_pause_holds_the_model_and_the_deadline_and_changes_no_result(virtual_fleet):
    settings = run_settings(rounds=3, min_clients=2, deadline_seconds=30)
    fleet = with_one_update_delivered(virtual_fleet, settings)
    pause_run(fleet.run_folder)
    fleet.kill("b")
    fleet.run_for(200)
    assert (fleet.status().state, fleet.status().round) == ("paused", 1)
    resume_run(fleet.run_folder)
    fleet.start("b")
    fleet.finish()
    assert fleet.status().model_sha256 == reference_run(settings, first_weights(), NAMES).sha256


def test_stop_makes_the_current_model_final_and_logs_the_updates_left_out(virtual_fleet, caplog):
    fleet = with_one_update_delivered(virtual_fleet, run_settings(rounds=9, min_clients=2))
    stop_run(fleet.run_folder)
    stopped = fleet.status()
    assert (stopped.state, stopped.round) == ("done", 1)
    fleet.finish()
    assert fleet.status().model_sha256 == stopped.model_sha256
    for name in NAMES:
        state = read_client(fleet.folder / name)
        assert (state.is_final, state.model_sha256) == (True, stopped.model_sha256)
    assert "round 2: 'a' is left out: the run was stopped" in caplog.text


@pytest.mark.parametrize("command", [stop_run, pause_run])
def test_a_command_that_lands_during_aggregation_keeps_its_promise(virtual_fleet, monkeypatch, command):
    settings = run_settings(rounds=3)
    fleet, aggregate = virtual_fleet(settings), Aggregator.aggregate
    first = fleet.status().model_sha256
    monkeypatch.setattr(
        Aggregator, "aggregate", lambda *args: (command(fleet.run_folder), aggregate(*args))[1]
    )
    fleet.start(COORDINATOR, "a")
    fleet.run_for(30)
    assert fleet.status().state in ("done", "paused")
    assert (fleet.status().round, fleet.status().model_sha256) == (0, first)
    if command is pause_run:
        monkeypatch.setattr(Aggregator, "aggregate", aggregate)
        resume_run(fleet.run_folder)
        fleet.finish()
        assert fleet.status().model_sha256 == reference_run(settings, first_weights(), ["a"]).sha256


@pytest.mark.parametrize(("planned", "turns"), [(1, 5), (9, 6)], ids=["finished", "stopped"])
def test_a_run_that_is_done_goes_on_when_extended(virtual_fleet, planned, turns):
    fleet = virtual_fleet(run_settings(rounds=planned, min_clients=2))
    fleet.start(COORDINATOR, *NAMES)
    fleet.run_until(lambda: fleet.progress.closed == 1)
    if planned > 1:
        fleet.run_until(lambda: fleet.processes["a"].participant.activity == "training")
        stop_run(fleet.run_folder)
    fleet.finish()
    extend_run(fleet.run_folder, 2)
    fleet.run_for(1)
    fleet.start(*NAMES)
    fleet.finish()
    assert [(record.round, record.included) for record in fleet.history()] == [(n, NAMES) for n in (1, 2, 3)]
    state = read_client(fleet.folder / "a")
    assert (state.is_final, state.round, state.private.turns) == (True, 4, turns)


def test_a_robot_in_its_last_turn_stays_if_the_run_is_extended_meanwhile(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=1))
    fleet.training_seconds = lambda *_: 5
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.progress.is_done)
    fleet.run_for(2)
    extend_run(fleet.run_folder, 1)
    fleet.run_until(lambda: fleet.over)
    assert (fleet.status().round, read_client(fleet.folder / "a").round) == (2, 3)


def test_a_revoked_robot_loses_its_delivered_update_and_is_told(virtual_fleet):
    fleet = with_one_update_delivered(virtual_fleet, run_settings(rounds=2, min_clients=2))
    fleet.revoked.add("a")
    fleet.kill("a")
    fleet.finish()
    last = fleet.history()[-1]
    assert (last.included, last.refused) == (("b",), {"a": "its access was revoked"})
    assert fleet.client_status("a").activity == "revoked"
    fleet.start("a")
    with pytest.raises(BrokerError, match="revoked"):
        fleet.run_for(1)


def test_a_pin_outlasts_its_flag_and_holds_back_an_upload_that_was_already_stored(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=3))
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.processes["a"].participant.activity == "uploading")
    fleet.kill("a")
    fleet.pins["a"] = ["projection"]
    fleet.start("a")
    fleet.run_until(lambda: fleet.progress.closed == 1)
    fleet.kill("a")
    fleet.pins.clear()
    fleet.start("a")
    fleet.finish()
    uploads = b"".join(chunk.data for chunk in fleet.messages(Chunk, "a"))
    assert b"decoder_lstm" in uploads and b"projection" not in uploads
    log = map(json.loads, (fleet.folder / "a/sent.jsonl").read_text().splitlines())
    offered = [line for line in log if line["event"] == "offered"]
    assert ["projection" in line["withheld"] for line in offered] == [False, True, True, True]


def test_a_pin_that_names_no_layer_holds_a_stored_upload_back_for_the_learner_to_judge(virtual_fleet):
    def refuse(turn):
        raise UnfitError(f"no layer {min(turn.pinned)}", "pin")

    fleet = virtual_fleet(run_settings(rounds=1))
    fleet.start(COORDINATOR, "a")
    fleet.run_until(lambda: fleet.processes["a"].participant.activity == "uploading")
    fleet.kill("a")
    fleet.pins["a"], fleet.learners["a"] = ["wheels"], StandIn(refuse)
    fleet.start("a")
    with pytest.raises(UnfitError, match="no layer wheels"):
        fleet.finish()
    assert not fleet.messages(Chunk, "a")


def test_old_rounds_are_pruned(virtual_fleet):
    fleet = virtual_fleet(run_settings(rounds=8))
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    assert {path.stem for path in (fleet.run_folder / "models").iterdir()} == {
        f"{n:06}" for n in (0, 4, 5, 6, 7, 8)
    }
    assert not list((fleet.run_folder / "spool").iterdir())
    files = {path.name for path in (fleet.folder / "a").iterdir()}
    assert files == {"state.safetensors", "previous.safetensors", "sent.jsonl"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_run_and_its_robots_go_on_from_the_middle_of_a_round(tmp_path, version):
    samples, fleet = Path(__file__).parents[1] / "samples", VirtualFleet(tmp_path)
    shutil.copytree(samples / f"client-v{version}", tmp_path, dirs_exist_ok=True)
    shutil.copytree(samples / f"run-v{version}", fleet.run_folder)
    fleet.start(COORDINATOR, *NAMES)
    fleet.finish()
    fleet.kill(COORDINATOR)
    assert [record.included for record in fleet.history()] == [NAMES, NAMES]
    assert not fleet.messages(Chunk, "a")  # Its update was in the spool.
    assert [read_client(tmp_path / name).private.turns for name in NAMES] == [3, 3]


@pytest.mark.parametrize(("length", "warm"), [(None, [1, 3]), (1, [1])], ids=["unset", "set"])
def test_extend_sends_a_run_back_into_warm_up_only_if_that_has_no_length(virtual_fleet, length, warm):
    fleet, turns = virtual_fleet(changed(run_settings(rounds=2), {"personal.warmup_rounds": length})), []
    fleet.learners["a"] = StandIn(turns.append)
    fleet.start(COORDINATOR, "a")
    fleet.finish()
    extend_run(fleet.run_folder, 4)
    fleet.run_for(1)
    fleet.start("a")
    fleet.finish()
    assert [turn.round for turn in turns] == [1, 2, 3, 3, 4, 5, 6, 7]
    assert [turn.round for turn in turns if is_warming_up(turn.settings, turn.round)] == warm
