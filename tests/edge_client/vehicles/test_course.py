"""What a site's rules and a vehicle's factsheet make of its orders."""

import math
from dataclasses import replace

import pytest

from edge_client.vehicles.messages import VehicleError
from shared.site.rules import Action, ActionParameter, FixtureActions, LaneRules, WaypointRules
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.stand_ins import keys_in, make_site

DOOR = {("b", "c"): LaneRules(door="fire door")}
ERRAND = {"route": "abcg", "stops": "cg", "actions": ["pick", "drop"]}


def ruled(lanes, *fixture_actions):
    return replace(make_site().with_lane_rules(lanes), fixture_actions=fixture_actions)


def two_floors(lift, *fixture_actions):
    """From a on floor 1, through the cabin's b and c, to d on floor 2."""
    places = {"a": (0, 0, 0), "b": (4, 0, 0), "c": (4, 0, 4), "d": (0, 0, 4)}
    site = make_site(places, ["ab", "bc", "cd"], floors="1122")
    cabins = (replace(site.waypoints[each], rules=WaypointRules(lift=lift)) for each in "bc")
    return replace(site.with_waypoints(*cabins), fixture_actions=fixture_actions)


def action(kind, **parameters):
    return (Action(kind, action_parameters=tuple(ActionParameter(*each) for each in parameters.items())),)


def features(*actions, fields=(), needing=()):
    parameters = [{"key": key, "isOptional": False} for key in needing]
    listed = [{"actionType": a, "actionScopes": ["NODE"], "actionParameters": parameters} for a in actions]
    optional = [{"parameter": field, "support": "SUPPORTED"} for field in fields]
    return {"protocolFeatures": {"agvActions": listed, "optionalParameters": optional}}


def values(order):
    actions = (action for node in order["nodes"] for action in node["actions"])
    return [each["value"] for action in actions for each in action.get("actionParameters", ())]


def test_each_node_faces_the_way_that_the_vehicle_came():
    bench = Bench()
    bench.car.position["theta"] = 1.0
    bench.car.report()
    bench.run(0.5)
    bench.send("abeda")
    thetas = [node["nodePosition"]["theta"] for node in bench.car.orders()[0]["nodes"]]
    assert thetas == pytest.approx([1.0, 0, math.pi / 2, math.pi, -math.pi / 2])


def test_a_lanes_speed_limit_and_orientation_go_into_its_edge_alone():
    north = LaneRules(speed_percent=25, orientation=0.0, orientation_type="GLOBAL", rotation_allowed=False)
    bench = Bench(ruled({("a", "b"): LaneRules(speed_limit=0.3), ("b", "e"): north}))
    bench.car.factsheet = {"physicalParameters": {"speedMax": 2.0}}
    bench.send("abef")
    assert bench.finish().phase == "arrived"
    slow, sideways, free = bench.car.orders()[0]["edges"]
    assert (slow["maxSpeed"], sideways["maxSpeed"], sideways["rotationAllowed"]) == (0.3, 0.5, False)
    assert sideways["orientation"] == pytest.approx(-math.pi / 2)
    assert not {"maxSpeed", "orientation", "rotationAllowed"} & {*free}


def test_a_vehicle_that_takes_no_speed_limit_is_sent_none_and_a_person_is_asked_once():
    bench = Bench(ruled(dict.fromkeys([("b", "c"), ("c", "g")], LaneRules(speed_limit=0.3))))
    bench.car.factsheet = features(fields=["order.nodes.nodePosition.theta"])
    bench.send("abcg", "cg")
    assert (bench.halt().kind, bench.car.passed) == ("speed", list("ab"))
    bench.resume()
    assert bench.finish().phase == "arrived"
    assert keys_in(bench.car.orders()) & {"theta", "maxSpeed"} == {"theta"}


def test_orders_are_as_short_and_as_far_apart_as_the_factsheet_says():
    bench = Bench()
    limits = {"maxArrayLens": {"order.nodes": 3}, "timing": {"minOrderInterval": 10}}
    bench.car.factsheet = {"protocolLimits": limits}
    bench.car.publish_factsheet()
    bench.run(0.5)
    bench.send("abcfed")
    assert bench.finish().phase == "arrived" and bench.now > 20
    assert [len(order["nodes"]) for order in bench.car.orders()] == [3, 3, 2]


@pytest.mark.parametrize(("route", "before"), [("abcg", "ab"), ("cba", "")])
def test_a_door_with_no_action_is_a_halt_for_a_person_from_either_side(route, before):
    bench = Bench(ruled(DOOR), x=4.0 * "abc".index(route[0]))
    bench.send(route)
    assert bench.halt().reason.endswith("for someone to open the door 'fire door'")
    bench.run(600)
    assert bench.car.passed == list(before)
    bench.resume()
    assert (bench.finish().phase, bench.car.passed) == ("arrived", list(route))


def test_a_door_is_the_action_that_the_site_gives_this_vehicle():
    anyones = FixtureActions("door", before=action("knock"))
    ours = FixtureActions("door", vehicle="acme", before=action("open", id="{name}"), after=action("close"))
    bench = Bench(ruled(DOOR, ours, anyones))
    bench.send("abcg")
    assert bench.finish().phase == "arrived"
    (order,) = bench.car.orders()
    assert bench.car.performed == [("b", "open"), ("c", "close")] and values(order) == ["fire door"]


def test_a_way_round_keeps_to_the_rules_too():
    bench = Bench(ruled({("e", "f"): LaneRules(door="gate")}))
    bench.send("abc", "bc")
    bench.halt()
    bench.close("bc")
    bench.until(lambda: bench.job.waits_for_person)
    assert bench.job.halt.kind == "door" and bench.car.passed == list("abe")


@pytest.mark.parametrize("mapped", [(), (FixtureActions("dock", after=action("dock", at="{name}")),)])
def test_a_dock_is_the_sites_action_or_a_halt(mapped):
    bench = Bench(ruled({("c", "g"): LaneRules(dock="charger")}, *mapped))
    bench.send("abcg")
    if not mapped:
        assert bench.halt().reason == "it waits at 'c' for someone to see it into the dock 'charger'"
        bench.resume()
    assert bench.finish().phase == "arrived" and bench.car.performed == [("g", "dock")] * len(mapped)


@pytest.mark.parametrize("lift", ["east", ""])
def test_a_lift_with_no_action_waits_for_a_person_before_it_and_inside_it_even_if_unmarked(lift):
    bench = Bench(two_floors(lift), map_id="1")
    bench.send("abcd")
    if lift:
        assert "call the lift 'east'" in bench.halt().reason and not bench.car.orders()
        bench.resume()
    assert "take it to floor '2'" in bench.halt().reason and bench.car.passed == list("ab")
    bench.car.position["mapId"] = "2"
    bench.run(1)
    bench.resume()
    assert bench.finish().phase == "arrived"
    assert [node["nodeId"] for node in bench.car.orders()[-1]["nodes"]] == list("cd")


def test_a_lift_is_the_sites_actions_with_its_floors():
    riding = FixtureActions(
        "lift", before=action("call", to="{from_floor}"), inside=action("ride", to="{to_floor}")
    )
    bench = Bench(two_floors("east", riding), floors={"1": "low", "2": "high"}, map_id="low")
    bench.send("abcd")
    assert bench.finish().phase == "arrived"
    (order,) = bench.car.orders()
    assert bench.car.performed == [("a", "call"), ("b", "ride")] and values(order) == ["1", "2"]
    assert [node["nodePosition"]["mapId"] for node in order["nodes"]] == ["low", "low", "high", "high"]


def test_a_floor_whose_map_is_not_known_is_not_driven_to():
    bench = Bench(two_floors("east"), floors={"1": "low"}, map_id="low")
    with pytest.raises(VehicleError, match="crosses floor '2'"):
        bench.send("abcd")


@pytest.mark.parametrize(
    ("factsheet", "performed"),
    [
        (features("pick", "drop"), [("c", "pick"), ("g", "drop")]),
        (features("pick", "drop", needing=["stationType"]), []),
        (features("beep"), []),
        (None, []),
    ],
)
def test_pick_and_drop_are_sent_only_to_a_vehicle_that_has_them_as_they_are(factsheet, performed):
    bench = Bench()
    bench.car.factsheet = factsheet
    bench.send(**ERRAND)
    assert bench.finish().phase == "arrived" and bench.car.performed == performed
    assert bench.car.instant_actions() == ["factsheetRequest"]


def test_the_site_may_say_how_to_pick_at_one_stop():
    bench = Bench(ruled({}, FixtureActions("pick", name="c", after=action("lift", height=0.4))))
    bench.send(**ERRAND)
    assert bench.finish().phase == "arrived" and bench.car.performed == [("c", "lift")]


def test_a_lost_request_for_the_factsheet_or_a_restart_does_not_lose_a_pick_or_a_drop():
    bench, losses = Bench(), iter([True])
    bench.car.factsheet = features("pick", "drop")
    bench.loses = lambda topic: topic == "instantActions" and next(losses, False)
    bench.send(**ERRAND)
    bench.until(lambda: bench.job.taken)
    bench.restart()
    assert bench.finish().phase == "arrived" and bench.car.performed == [("c", "pick"), ("g", "drop")]


@pytest.mark.parametrize(
    ("status", "reason"),
    [("FAILED", "action 'pick' failed"), ("RUNNING", "has not finished its order at 'c'")],
)
def test_a_pick_that_fails_or_never_ends_ends_the_job_there(status, reason):
    bench = Bench()
    bench.car.factsheet, bench.car.action_status = features("pick", "drop"), status
    bench.send(**ERRAND)
    assert reason in bench.finish().reason and bench.car.passed == list("abc")
