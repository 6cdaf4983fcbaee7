"""The labels that a demonstration gives the reader."""

from edge_client.agents.planner.lessons import labels_of
from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.teaching import Teaching
from shared.navigation.episode import Episode
from shared.site.model import Site, Waypoint, both_ways

ROOMS = ("lounge", "workshop", "library", "gym")
SITE = Site.of(
    "hall",
    [Waypoint("hall", (0.0, 0.0)), *(Waypoint(r, (4.0 * n, 4.0), names=(r,)) for n, r in enumerate(ROOMS))],
    both_ways(("hall", room) for room in ROOMS),
)


def labels(instruction, *stops):
    path = tuple(waypoint for stop in stops for waypoint in ("hall", stop))
    teaching, episode = (
        Teaching(SITE, base_reader()),
        Episode("", "", "hall", instruction, path, 0.0, stops=stops),
    )
    return labels_of(episode, teaching.read(instruction), teaching, SITE.graph)


def test_all_mentions_of_a_place_that_is_visited_once_are_one_stop():
    found = labels("go to the gym, then to the lounge, and then back to the gym", "gym", "lounge")
    assert {place.rank: len(place.tokens) for place in found.places} == {0: 2, 1: 1}
    assert list(found.new_visits.values()) == [False]


def test_a_place_that_is_visited_twice_is_two_stops():
    found = labels("go to the gym, then to the lounge, and then back to the gym", "gym", "lounge", "gym")
    assert sorted(place.rank for place in found.places) == [0, 1, 2]
    assert False not in found.new_visits.values()


def test_an_order_that_is_left_to_the_robot_is_not_taught():
    for ending, ranks in (("in any order", {None}), ("in reverse order", {0, 1})):
        found = labels(f"visit the gym and the library {ending}", "library", "gym")
        assert {place.rank for place in found.places} == ranks
