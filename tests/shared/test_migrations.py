import json
from pathlib import Path

import msgspec
import pytest

from edge_client.agents import agent_for, choose_settings
from edge_client.federation.store import STATE_FILE, TurnRecord, is_client
from shared.migrations import IMPLIED_SETTINGS, migrate_record, migrate_settings, migrate_state
from shared.privacy import terms
from shared.settings.choices import as_table, changed, flatten, unflatten
from shared.stored_files import read_tensors, write_tensors
from tests.federation.secure.fleet import SecureFleet, secure_settings

FIRST_RELEASE = json.loads(Path(__file__).parents[1].joinpath("samples/settings-v1.json").read_text())
SEAL = {"robot": "YWJj", "box": "YWJj", "signature": "YWJj"}


def stored_turn(header, **fields):
    turn = {"run": "", "client": "a", "settings": FIRST_RELEASE, "round": 1, "model_sha256": ""}
    text = json.dumps(header | {"record": turn | {"episodes": 1, "layers": []} | fields})
    return msgspec.convert(json.loads(migrate_state(text))["record"], TurnRecord)


def test_every_setting_is_in_the_first_releases_records_or_has_an_implied_value():
    assert flatten(choose_settings()).keys() == FIRST_RELEASE.keys() | IMPLIED_SETTINGS.keys()


def test_a_record_of_the_first_release_means_envdrop_and_the_plain_mean():
    settings = unflatten(migrate_settings(FIRST_RELEASE))
    assert (settings.agent, settings.federation.aggregation) == ("envdrop", "mean")
    assert FIRST_RELEASE.items() <= flatten(settings).items()


@pytest.mark.parametrize("is_continuous", [False, True])
def test_a_stored_run_gets_the_limit_on_its_momentum_only_if_it_is_continuous(is_continuous):
    stored = FIRST_RELEASE | {"federation.continuous": is_continuous}
    assert migrate_settings(stored)["federation.limit_momentum"] == is_continuous


def test_a_planners_record_loses_only_the_keys_that_it_never_read():
    today = choose_settings([], "planner")
    assert unflatten(migrate_settings(FIRST_RELEASE | flatten(today))) == today
    assert agent_for(today).settings.model.max_words == 1024


@pytest.mark.parametrize("preset", ["edge", "paper", "planner"])
def test_a_record_of_today_stays_as_it_is(preset):
    settings = changed(choose_settings([], preset), {"privacy.keyholders": ["0" * 64]})
    migrated = json.loads(migrate_record(json.dumps({"settings": as_table(settings), "closed": 3})))
    assert (msgspec.convert(migrated["settings"], type(settings)), migrated["closed"]) == (settings, 3)


@pytest.mark.parametrize("text", ["[]", "{}", '{"settings": 1}', '{"settings": {"seed": {"a": 1}}}'])
def test_a_record_without_sound_settings_is_a_decoding_error(text):
    with pytest.raises(msgspec.DecodeError):
        migrate_record(text)


def test_a_state_that_does_not_say_so_had_its_last_turn_after_the_last_round():
    assert [stored_turn({}, round=number).last for number in (50, 51)] == [False, True]
    assert not stored_turn({}, round=51, last=False).last


def test_seals_over_an_earlier_releases_terms_are_no_longer_the_robots_own():
    assert stored_turn({}, seals=[SEAL]).seals[0].robot == b""
    assert stored_turn({"terms_version": 2}, seals=[SEAL]).seals[0].robot == b"abc"


@pytest.mark.parametrize("quorum", [0.5, 1.0])
def test_a_secure_round_that_was_open_at_the_upgrade_still_closes(tmp_path, monkeypatch, quorum):
    fleet = SecureFleet(tmp_path, secure_settings(rounds=2, per_round=3, min_clients=3, quorum=quorum), "abc")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(terms, "_settings_sha256", lambda settings: "0" * 64)
        fleet.training_seconds = lambda name, number: {"a": 1, "b": 5, "c": 9}[name]
        fleet.start_all()
        fleet.run_until(lambda: is_client(tmp_path / "c"))
        for name in list(fleet.processes):
            fleet.kill(name)
    for state in (tmp_path / name / STATE_FILE for name in "abc"):
        tensors, text = read_tensors(state, "", 3)
        header = json.loads(text)
        del header["terms_version"]
        tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("site/")}
        write_tensors(state, tensors, json.dumps(header), version=2)
    fleet.start_all()
    fleet.finish()
    assert [record.included for record in fleet.history()] == [("a", "b", "c")] * 2
