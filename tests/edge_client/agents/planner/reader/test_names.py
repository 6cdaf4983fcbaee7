"""Finding a site's names as people say them."""

import pytest

from edge_client.agents.planner.reader.encoder import open_encoder
from edge_client.agents.planner.reader.names import NameFinder
from edge_client.agents.planner.reader.words import keys_of, read_words

NAMES = [f"room {number}" for number in (101, 102, 103, 121)] + [f"dock {number}" for number in (1, 2, 3)]
NAMES += ["the toilet", "lift", "physiotherapy", "pharmacy", "charging_station", "bay B2", "bay A2", "barn"]
NAMES += ["Anna's desk", "nurse's station", "ward C", "intensive care unit", "IT", "returns"]
NAMES += ["lift 1 floor 2", "lift 2 floor 1"]


@pytest.fixture(scope="module")
def finder():
    return NameFinder([(keys_of(name), number) for number, name in enumerate(NAMES)], open_encoder().is_word)


@pytest.mark.parametrize(
    ("said", "mentioned"),
    [
        ("go to ROOM_101", ["room 101"]),
        ("room one twenty-one, then room one oh three", ["room 121", "room 103"]),
        ("the pharmcy and the charging station", ["pharmacy", "charging_station"]),
        ("docks 1 thru 3", ["dock 1", "dock 2", "dock 3"]),
        ("rooms 101 to 103", ["room 101", "room 102", "room 103"]),
        ("from room 101 to 103", ["room 101"]),
        ("dock no. 2", ["dock 2"]),
        ("return this to returns", ["returns"]),
        ("ward charlie", ["ward C"]),
        ("give B2's box to Anna", ["bay B2", "Anna's desk"]),
        ("give it to the nurse, with a 2 litre bottle", []),
    ],
)
def test_a_name_that_is_said_in_full_is_a_mention(finder, said, mentioned):
    found = finder.mentions(read_words(said))
    assert [NAMES[number] for mention in found for place in mention.places for number in place] == mentioned


@pytest.mark.parametrize(
    ("phrase", "meant"),
    [
        ("102", ["room 102"]),
        ("Zimmer 102", ["room 102"]),
        ("102房间", ["room 102"]),
        ("loo", ["the toilet"]),
        ("physio", ["physiotherapy"]),
        ("charger", ["charging_station"]),
        ("ICU", ["intensive care unit"]),
        ("docks", ["dock 1", "dock 2", "dock 3"]),
        ("elevator 2", ["lift 2 floor 1"]),
        ("IT", ["IT"]),
        ("bar", []),
        ("room 104", []),
    ],
)
def test_other_wordings_are_looked_up(finder, phrase, meant):
    assert [
        NAMES[number] for number in sorted(finder.waypoints_of(finder.look_up(read_words(phrase))))
    ] == meant


def test_a_bare_number_goes_with_the_name_before_it(finder):
    assert finder.look_up(read_words("2"), after=("dock", "1")) == [("dock", "2")]


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("Room12, Rm. 012", "room 12 rm 12"),
        ("one twenty-one; one two one; one hundred and twenty one", "121 121 121"),
        ("one oh three and two ten", "103 and 210"),
        ("Küche, Kueche", "kuche kuche"),
    ],
)
def test_words_are_compared_in_one_spelling(text, keys):
    assert keys_of(text) == tuple(keys.split())
