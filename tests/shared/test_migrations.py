import json
from pathlib import Path

import msgspec
import pytest

from edge_client.agents import agent_for, choose_settings
from edge_client.federation.store import TurnRecord
from shared.migrations import IMPLIED_SETTINGS, migrate_record, migrate_settings, migrate_state
from shared.settings.choices import as_table, changed, flatten, unflatten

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
