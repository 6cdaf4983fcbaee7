import logging
from dataclasses import replace
from random import Random

import pytest

from edge_client.agents import agent_for, choose_settings
from edge_client.federation.upload import build_upload
from edge_client.federation.words import withheld_word_layers
from edge_client.local_trainer import LocalTrainer
from edge_client.redaction import is_mostly_private, public_words, redact
from edge_client.turn import PersonalState, Turn
from shared.navigation.episode import Episode
from shared.settings.choices import changed
from shared.site.model import Site, Waypoint, both_ways
from sim_bridges.features.captions import CaptionViews
from sim_bridges.house import House

SETTINGS = {
    "planner": changed(choose_settings([], "planner"), {"options.own_instructions": 10}),
    "edge": changed(choose_settings([], "edge"), {"model.hidden": 16, "model.word_width": 8}),
}
CLINIC = ("Oncology", "Okafor", "insulin", "wheelchair", "204")
CLUB = ("armoury", "Müller", "whisky", "piano", "7")


def home(words, settings):
    name, person, thing, landmark, number = words
    waypoints = [
        Waypoint("a", (0.0, 0.0), captions=("a hall",)),
        Waypoint("b", (3.0, 0.0), names=(name,), captions=(f"a {landmark} by the wall", "a door")),
        Waypoint("c", (6.0, 0.0), names=(f"{person}'s office", f"room_{number}"), captions=(thing,)),
    ]
    site = Site.of("home", waypoints, both_ways([("a", "b"), ("b", "c")]))
    shown = {
        f"take the {thing} to {name.upper()}": "ab",
        f"walk past the {landmark}s and stop in room {number}": "abc",
        f"go to {person}'s office": "abc",
    }
    episodes = [
        Episode(f"{n}", f"{n}", "home", said, tuple(path), 0.0)
        for n, (said, path) in enumerate(shown.items())
    ]
    return episodes, {"home": House(site, CaptionViews(site.captions, settings.features.width))}


def take(data, settings, state=None, **options):
    turn = Turn(settings, "robot", 1, agent_for(settings).initial_weights(), **options)
    trained = LocalTrainer(lambda _: data).take_turn(turn, state or PersonalState())
    withheld = withheld_word_layers(settings, turn.shares_words)
    return trained.private, build_upload(trained.private, turn.global_weights, {}, withheld, 32).payload


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_homes_that_differ_in_names_captions_things_and_numbers_send_the_same_update(settings):
    clinic, club = (take(home(words, settings), settings)[1] for words in (CLINIC, CLUB))
    assert clinic == club


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("option", ["shares_words", "is_last"])
def test_a_last_turn_and_a_robot_that_shares_its_words_learn_from_the_true_ones(settings, option):
    clinic, club = (take(home(words, settings), settings, **{option: True})[1] for words in (CLINIC, CLUB))
    assert clinic != club


def test_a_turn_on_the_true_words_leaves_no_trace_in_the_next_update():
    settings, updates = SETTINGS["planner"], []
    for words in (CLINIC, CLUB):
        own, _ = take(home(words, settings), settings, is_last=True)
        updates.append(take(home(words, settings), settings, own)[1])
    assert updates[0] == updates[1]


def test_a_word_has_one_stand_in_in_instructions_names_and_captions():
    episodes, houses = redact(*home(CLINIC, SETTINGS["planner"]), Random(0))
    _, b, c = houses["home"].site.waypoints.values()
    assert episodes[0].instruction == f"take the {c.captions[0]} to {b.names[0]}"
    assert episodes[1].instruction.split()[3] == b.captions[0].split()[1]
    assert episodes[1].instruction.endswith(c.names[1].replace("_", " "))
    everything = str([episodes, houses["home"].site.waypoints]).casefold()
    assert not any(word.casefold() in everything for word in CLINIC)


@pytest.mark.parametrize("word", ["insulin", "nursery", "safe", "gun", "mosque", "grandma", "anna", "204"])
def test_a_word_that_tells_of_people_is_not_public(word):
    assert word not in public_words()


def test_a_robot_says_when_its_language_cannot_teach_the_fleet(caplog):
    settings = SETTINGS["planner"]
    episodes, houses = home(CLINIC, settings)
    finnish = [replace(each, instruction="mene keittiöön hakemaan lääkkeet") for each in episodes]
    assert is_mostly_private(finnish[0].instruction)
    with caplog.at_level(logging.WARNING):
        take((finnish, houses), settings)
    assert "3 of 3 instructions have few public words" in caplog.text
