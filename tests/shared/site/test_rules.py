import pytest

from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import InputError
from shared.settings.schema import FeatureSettings
from shared.site import edits
from shared.site.passages import find_passages
from shared.site.rules import LaneRules
from shared.site.store import SiteStore
from tests.sites import edit_site, name_waypoint, read_lines, write_lines


def place(name, floor, *links, **keys):
    return {
        "id": name,
        "position": [ord(name[0]), 0, 4 * floor],
        "floor": f"L{floor}",
        "links": links,
        **keys,
    }


def action(kind, **parameters):
    return {"actionType": kind, "actionParameters": [{"key": k, "value": v} for k, v in parameters.items()]}


@pytest.fixture
def tower(tmp_path):
    """A door from a to b, a lift over three floors, and a dock at e."""
    cabin = {"rules": {"lift": "north"}}
    waypoints = [
        place("a", 1, "b", lane_rules={"b": {"door": "gate", "speed_limit": 0.4}}),
        place("b", 1, "c1"),
        *(place("c1", 1, "c2", **cabin), place("c2", 2, "c3", **cabin), place("c3", 3, "d", **cabin)),
        place("d", 3, "e"),
        place("e", 3, "f", rules={"dock": "charger", "orientation": 1.5}),
        place("f", 3),
    ]
    write_lines(tmp_path / "waypoints/tower.jsonl", waypoints)
    return tmp_path


ROUTE = ["a", "b", "c1", "c2", "c3", "d", "e"]


def read(folder):
    return SiteStore(folder).read_map("tower")


def passages(site, route, halts=()):
    return [(p.fixture, p.name, p.before, p.inside, p.after) for p in find_passages(site, route, halts)]


def test_a_route_passes_its_door_its_lift_and_its_dock_once_each(tower):
    site = read(tower)
    assert passages(site, ROUTE) == [
        ("door", "gate", 0, 0, 1),
        ("lift", "north", 1, 2, 5),
        ("dock", "charger", 5, 5, 6),
    ]
    assert passages(site, ["b", "a", "b"], [1]) == [("door", "gate", 0, 0, 1), ("door", "gate", 1, 1, 2)]
    assert passages(site, ["d", "e", "f"]) == [] and len(passages(site, ["d", "e", "f"], [1])) == 1


def test_the_closest_entry_gives_the_actions_and_none_means_a_person(tower):
    entries = [
        {"for": "door", "before": [action("open", id="{name}")], "after": [action("shut")]},
        {"for": "door", "name": "gate", "vehicle": "tall/7"},
        {"for": "lift", "vehicle": "acme", "inside": [action("ride", way="{from_floor}>{to_floor}", n=2)]},
    ]
    store = SiteStore(tower)
    assert store.read_map("tower").fixture_actions == ()
    write_lines(tower / "actions/tower.jsonl", entries)
    site = store.read_map("tower")

    def actions(vehicle):
        found = (passage.actions(site, vehicle) for passage in find_passages(site, ROUTE))
        return [
            each and [(at, a.action_type, *(p.value for p in a.action_parameters)) for at, a in each]
            for each in found
        ]

    assert actions("acme/1") == [[(0, "open", "gate"), (1, "shut")], [(2, "ride", "L1>L3", 2)], None]
    assert actions("tall/7") == [[], None, None]


def test_a_bundles_copy_of_the_site_has_its_rules(tower):
    write_lines(tower / "actions/tower.jsonl", [{"for": "door", "before": [action("open", id="{name}")]}])
    site = read(tower)
    house = type("House", (), {"site": site})
    copy, _ = SiteSnapshot.of([house], [], FeatureSettings(kind="none")).unpack(8)["tower"]
    assert (copy.lane_rules, copy.fixture_actions) == (site.lane_rules, site.fixture_actions)
    assert passages(copy, ROUTE) == passages(site, ROUTE)


def test_a_lane_that_is_drawn_again_has_its_rules(tower):
    edit_site(tower, edits.set_lanes, "a", "b", [])
    edit_site(tower, edits.set_lanes, "a", "b", [("a", "b"), ("b", "a")])
    assert read(tower).lane_rules == {("a", "b"): LaneRules(0.4, door="gate"), ("b", "a"): LaneRules(0.4)}
    edit_site(tower, edits.remove_waypoint, "a")
    assert read(tower).lane_rules == {}


def test_the_lower_of_two_limits_counts():
    rules = LaneRules(speed_limit=0.8, speed_percent=50)
    assert (rules.max_speed(2.0), rules.max_speed(), LaneRules().max_speed(2.0)) == (0.8, 0.5, None)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"lane_rules": {"b": {"speed_limt": 1}}}, "line 1, lane_rules, b: .*speed_limt.*speed_limit"),
        ({"lane_rules": {"b": {"speed_limit": -1}}}, "> 0"),
        ({"lane_rules": {"z": {"door": "gate"}}}, "no waypoint 'z'"),
        ({"rules": {"orientation": 90}}, "line 1, rules: .*<= 6.28"),
    ],
)
def test_a_bad_rule_is_refused_with_its_place(tmp_path, keys, cause):
    write_lines(tmp_path / "waypoints/tower.jsonl", [place("a", 1, "b", **keys), place("b", 1)])
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_a_users_own_key_called_rules_stays_theirs(tmp_path):
    own = {"rules": {"smoking": False}, "lane_rules": "keep left"}
    write_lines(tmp_path / "waypoints/tower.jsonl", [place("a", 1, "b", **own), place("b", 1)])
    name_waypoint(tmp_path, "a", "porch")
    assert read(tmp_path).waypoints["a"].extra == own


def test_a_name_that_a_person_gave_comes_before_an_imported_one(tmp_path):
    file = tmp_path / "waypoints/tower.jsonl"
    write_lines(file, [place("L1_suite", 1, "b", names=["L1_suite", "the suite"]), place("b", 1)])
    assert read(tmp_path).graph.names[0] == ("the suite", "L1_suite")
    name_waypoint(tmp_path, "L1_suite", "blue room")
    assert read_lines(file)[0]["names"] == ["the suite", "blue room", "L1_suite"]
    assert read(tmp_path).waypoints["L1_suite"].given_names == ("the suite", "blue room")
