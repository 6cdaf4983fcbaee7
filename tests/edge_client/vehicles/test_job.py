import random

import pytest

from edge_client.vehicles.messages import VehicleError
from shared.errors import BrokerError
from shared.mqtt.connection import Connected, Disconnected
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.stand_ins import error, make_site

FIELD_VIOLATED = {"eStop": "NONE", "fieldViolation": True}


@pytest.fixture
def bench():
    return Bench()


def released(order):
    return "".join(node["nodeId"] for node in order["nodes"] if node["released"])


def test_an_errand_is_an_order_for_each_leg_with_no_horizon(bench):
    bench.send("abcfed", "cd")
    bench.halt()
    assert (bench.job.reached, bench.job.visited, bench.job.stops) == (2, ("c",), ("d",))
    bench.run(2.5)
    assert bench.car.passed == list("abc")
    assert bench.finish().phase == "arrived"
    first, second = bench.car.orders()
    assert (released(first), released(second)) == ("abc", "cfed") and len(first["nodes"]) == 3
    assert first["orderId"] != second["orderId"] and not bench.car.instant_actions()


@pytest.mark.parametrize(
    ("route", "stops", "legs"),
    [
        ("abcba", "ca", ["abc", "cba"]),
        ("abcbe", "cbe", ["abc", "cb", "be"]),
        ("abeda", "a", ["abeda"]),
        ("abcgc", "c", ["abcgc"]),
        ("abc", "ac", ["abc"]),
        ("abc", "bbc", ["ab", "bc"]),
        ("a", "a", []),
    ],
)
def test_a_waypoint_passed_twice_counts_only_where_it_is_a_stop(bench, route, stops, legs):
    bench.send(route, stops)
    assert bench.finish().phase == "arrived"
    assert (bench.car.passed or ["a"]) == list(route)
    assert list(map(released, bench.car.orders())) == legs


def test_the_last_jobs_end_is_not_taken_for_the_next_ones(bench):
    for laps in (1, 2):
        bench.send("abeda")
        assert bench.finish().phase == "arrived"
        assert bench.car.passed == ["a", *"beda" * laps]


def test_a_stop_can_wait_for_a_person_and_an_early_release_does_not_count(bench):
    bench.send("abc", "bc", pause=None)
    with pytest.raises(VehicleError, match="not waiting"):
        bench.resume()
    bench.run(300)
    assert (bench.job.phase, bench.car.passed) == ("halted", list("ab"))
    bench.resume()
    assert bench.finish().phase == "arrived"


def test_a_stop_lasts_while_someone_stands_in_the_protective_field(bench):
    bench.send("abc", "bc")
    bench.until(lambda: bench.job.phase == "halted")
    bench.car.report(safetyState=FIELD_VIOLATED)
    bench.run(60)
    assert len(bench.car.orders()) == 1
    assert "protective field" in bench.status.hold
    bench.car.report(safetyState={"eStop": "NONE", "fieldViolation": False})
    assert bench.finish().phase == "arrived"


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"orderId": "theirs", "actionStates": [{"actionId": "1", "actionStatus": "WAITING"}]}, "'theirs'"),
        ({"actionStates": [{"actionId": "lift", "actionStatus": "RUNNING"}]}, "busy"),
        ({"errors": [error("motor\x1b[2J", "FATAL")]}, r"fatal error: 'motor\\x1b"),
        ({"operatingMode": "MANUAL"}, "mode 'MANUAL'"),
        ({"safetyState": {"eStop": "MANUAL", "fieldViolation": False}}, "emergency stop"),
        ({"safetyState": FIELD_VIOLATED}, "protective field"),
        ({"paused": True}, "paused"),
    ],
)
def test_a_vehicle_that_is_not_ready_is_sent_nothing(bench, fields, why):
    bench.car.report(**fields)
    bench.run(1)
    with pytest.raises(VehicleError, match=why):
        bench.send("ab")
    bench.run(5)
    assert not bench.car.orders() and not bench.car.cancels()


def test_a_second_job_is_refused_before_the_vehicle_has_shown_the_first(bench):
    bench.send("ab")
    with pytest.raises(VehicleError, match="busy"):
        bench.send("ab")


@pytest.mark.parametrize(
    ("route", "stops", "why"),
    [
        ("bc", "c", "has moved"),
        ("ac", "c", "lane from 'a' to 'c' is no longer"),
        ("az", "z", "a waypoint of the route is no longer"),
        ("ab", "eb", "stop 'e'"),
    ],
)
def test_a_plan_that_no_longer_fits_is_not_sent(bench, route, stops, why):
    with pytest.raises(VehicleError, match=why):
        bench.send(route, stops)


@pytest.mark.parametrize("names_the_order", [True, False])
def test_a_refused_order_ends_with_the_vehicles_reason_and_is_not_repeated(bench, names_the_order):
    bench.car.refusal = lambda order: (
        error("orderError", **{"orderId": order["orderId"]} if names_the_order else {})
        | {"errorDescription": "too heavy"}
    )
    bench.send("ab")
    assert bench.finish().reason == "the vehicle refused the order: 'orderError: too heavy'"
    assert len(bench.car.orders()) == 1 and not bench.car.cancels()


def test_a_refused_second_leg_ends_the_job_and_is_known_by_a_reference_in_snake_case(bench):
    bench.car.refusal = lambda order: bench.car.accepted and error("E4", order_id=order["orderId"])
    bench.send("abc", "bc")
    assert "refused" in bench.finish().reason
    assert not bench.car.nodes


def test_old_refusals_and_others_refusals_are_not_ours(bench):
    bench.car.report(errors=[error("validationError")])
    bench.run(1)
    bench.car.ignores = {"order"}
    bench.send("ab")
    others = [error("orderError", orderId="theirs"), error("validationError", topic="instantActions")]
    bench.car.report(errors=[error("validationError"), *others])
    bench.car.ignores = set()
    assert bench.finish().phase == "arrived"


@pytest.mark.parametrize("lost", [1, 2])
def test_a_lost_order_is_repeated_unchanged(bench, lost):
    count = iter(range(1, 99))
    bench.loses = lambda topic: topic == "order" and next(count) == lost
    bench.send("abc", "bc")
    assert bench.finish().phase == "arrived"
    assert list(map(released, bench.car.orders())) == ["ab", "bc"]


def test_an_order_that_is_never_taken_ends_with_what_is_known_and_blames_nobody(bench):
    bench.car.ignores = {"order"}
    bench.send("ab")
    assert bench.finish().reason.endswith("times on uagv/v2/acme/0001/order; it reports no error")
    assert "broker" not in bench.job.reason and len(bench.car.received) < 25
    assert len({order["orderId"] for order in bench.car.orders()}) == 1


@pytest.mark.parametrize("route", ["abc", "abeda"])
def test_a_job_done_unseen_is_not_repeated_after_the_vehicle_forgot_it(bench, route):
    bench.run(100)
    bench.loses = lambda topic: topic == "state"
    bench.send(route)
    bench.run(10)
    bench.car.restart()
    bench.car.outbox.clear()
    bench.loses = lambda topic: False
    assert "restarted" in bench.finish().reason
    assert len(bench.car.orders()) == 1


def test_a_vehicle_that_restarts_in_mid_job_is_not_sent_it_again(bench):
    bench.send("abcg")
    bench.until(lambda: bench.job.reached == 1)
    bench.car.restart()
    assert "forgotten" in bench.finish().reason
    assert len(bench.car.orders()) == 1


def test_another_masters_order_is_never_cancelled(bench):
    bench.car.ignores = {"order"}
    bench.send("ab")
    bench.car.nodes = [{"nodeId": "c", "sequenceId": 4, "released": False}]
    bench.car.report(orderId="theirs", driving=True)
    assert "another order" in bench.finish().reason
    assert not bench.car.cancels()


@pytest.mark.parametrize("phase", ["driving", "halted"])
def test_a_job_that_another_program_cancels_is_not_revived(bench, phase):
    bench.send("abcg", "cg")
    bench.until(lambda: bench.job.phase == phase)
    cancel = {"actionId": "theirs", "actionType": "cancelOrder", "actionStatus": "FINISHED"}
    bench.car.nodes = []
    bench.car.report(driving=False, actionStates=[cancel])
    assert (bench.finish().phase, bench.job.reason) == ("cancelled", "another program cancelled it")
    assert len(bench.car.orders()) == 1


def test_an_order_that_vanishes_is_not_blamed_on_a_cancel(bench):
    bench.send("abcg")
    bench.until(lambda: bench.job.reached == 1)
    bench.car.nodes = []
    bench.car.report(driving=False)
    assert bench.finish().reason == "the vehicle dropped the order on its way to 'c'"


def test_a_job_ends_if_another_program_takes_the_vehicle_at_a_stop(bench):
    bench.send("abc", "bc", pause=None)
    bench.halt()
    bench.car.report(orderId="theirs")
    assert "another order, 'theirs'" in bench.finish().reason and not bench.car.cancels()


@pytest.mark.parametrize("fault", ["fatal error", "its position"])
def test_a_fault_on_the_way_cancels_the_order(bench, fault):
    bench.send("abcg")
    bench.until(lambda: bench.job.reached == 1)
    bench.car.position["positionInitialized"] = fault != "its position"
    bench.car.report(errors=[error("motor", "FATAL")] if fault == "fatal error" else [])
    assert fault in bench.finish().reason
    assert not bench.car.nodes and bench.car.passed == list("ab")


def test_a_vehicle_that_falls_silent_is_told_to_stop_and_the_doubt_is_stated(bench):
    bench.car.moving = False
    bench.send("abc")
    bench.loses = lambda topic: topic == "state"
    reason = bench.finish().reason
    assert "silent" in reason and "may still drive to 'c'" in reason
    assert len(bench.car.orders()) == len(bench.car.cancels()) == 1


def test_a_vehicle_may_pass_through_a_dead_spot(bench):
    bench.send("abcg")
    bench.car.announce("CONNECTIONBROKEN")
    bench.loses = lambda topic: topic != "connection"
    bench.run(20)
    assert not bench.status.online
    bench.loses = lambda topic: False
    assert bench.finish().phase == "arrived"
    assert len(bench.car.orders()) == 1


def test_a_broker_that_stays_away_is_blamed(bench):
    bench.send("abc")
    bench.cut_link()
    bench.finish()
    assert isinstance(bench.master.job.error, BrokerError)


@pytest.mark.parametrize("lost", [1, 2])
def test_a_cancel_is_repeated_until_the_vehicle_has_stopped(bench, lost):
    bench.car.moving = False
    bench.send("abc")
    bench.car.ignores = {"cancelOrder"}
    bench.cancel()
    bench.until(lambda: len(bench.car.cancels()) == lost)
    bench.car.ignores = set()
    assert bench.finish().phase == "cancelled"
    assert not bench.car.nodes and len(bench.car.cancels()) == lost + 1


def test_a_cancel_that_overtakes_its_order_is_sent_again(bench):
    bench.car.moving, bench.car.ignores = False, {"order"}
    bench.send("abc")
    bench.cancel()
    bench.run(1)
    bench.car.take(bench.car.orders()[0])
    assert bench.finish().phase == "cancelled"
    assert bench.car.accepted and not bench.car.nodes


def test_an_ignored_cancel_is_not_called_a_success(bench):
    bench.car.moving, bench.car.ignores = False, {"cancelOrder"}
    bench.send("abc")
    bench.cancel()
    assert "keeps its order" in bench.finish().reason


def test_without_a_job_a_cancel_clears_the_order_that_was_left(bench):
    bench.car.nodes = [{"nodeId": "c", "sequenceId": 4, "released": False}]
    bench.car.report(orderId="left")
    bench.run(1)
    bench.cancel()
    bench.until(lambda: not bench.status.hindrance)
    assert len(bench.car.cancels()) == 1


@pytest.mark.parametrize(
    ("report", "blocked"),
    [
        (error("edgeBlocked", edgeId="b-c"), ("b", "c")),
        (error("noRouteError", "WARNING", edgeId="b-c"), ("b", "c")),
        (error("E17", edgeId="b-c") | {"errorDescription": "Obstacle ahead"}, ("b", "c")),
        (error("E17", edgeId="b-c"), ("b", "c")),
        (error("PATH_BLOCKED"), ("b", "c")),
        (error("noRouteError"), ("b", "c")),
        (error("nodeUnreachable", nodeId="c"), "c"),
    ],
)
def test_a_blocked_vehicle_backs_out_and_makes_the_stops_that_are_left(bench, report, blocked):
    bench.car.obstacles["b", "c"] = report
    bench.send("abcfed", "bfd")
    job = bench.finish()
    assert (job.phase, job.blocked, job.visited) == ("arrived", (blocked,), tuple("bfd"))
    assert "".join(node for node in bench.car.passed if len(node) == 1) == "abbefed"


def test_an_order_refused_for_a_blocked_lane_is_planned_round_it(bench):
    bench.car.refusal = lambda order: (
        any(edge["edgeId"] == "a-b" for edge in order["edges"]) and error("noRouteError", edgeId="a-b")
    )
    bench.send("abe")
    assert bench.finish().phase == "arrived"
    assert bench.car.passed == list("ade") and not bench.car.cancels()


def test_blocked_lanes_add_up_until_there_is_no_way(bench):
    bench.car.obstacles = {(a, "c"): error("edgeBlocked", edgeId=f"{a}-c") for a in "bf"}
    bench.send("abcg")
    assert bench.finish().reason == "the lane from 'f' to 'c' is blocked, and there is no way round"
    assert not bench.car.nodes


def test_a_way_round_keeps_out_of_what_the_instruction_ruled_out(bench):
    bench.car.obstacles["b", "c"] = error("edgeBlocked", edgeId="b-c")
    bench.send("abc", avoid=["e"])
    assert "no way round" in bench.finish().reason


def test_a_blocked_vehicle_does_not_back_up_a_one_way_lane():
    bench = Bench(make_site(one_way=["bc"]))
    bench.car.obstacles["b", "c"] = error("edgeBlocked", edgeId="b-c")
    bench.send("abc")
    assert "cannot turn back" in bench.finish().reason


@pytest.mark.parametrize(
    "warning", [error("slowZone", edgeId="b-c"), error("edgeBlocked", edgeId="e-f"), error("fanBlocked")]
)
def test_other_warnings_change_nothing(bench, warning):
    bench.send("abc")
    bench.car.report(errors=[warning])
    assert bench.finish().phase == "arrived"
    assert len(bench.car.orders()) == 1


@pytest.mark.parametrize("seed", range(80))
def test_whatever_is_lost_or_restarted_no_job_is_done_twice_and_arrival_is_true(seed):
    rng, habits = random.Random(seed), [[], ["keeps-nodes"], ["stays-driving"], ["no-position"]][seed % 4]
    bench = Bench(habits=habits, period=5.0)
    bench.car.report(lastNodeId="a")
    bench.run(0.5)
    bench.loses = lambda topic: rng.random() < 0.3
    bench.send("abcfeda", "cea")
    restarts = seed % 3 == 0
    while not bench.job.ended and bench.now < 300:
        if rng.random() < 0.05:
            bench.event(Disconnected())
            bench.event(Connected())
        if rng.random() < 0.1:
            bench.restart()
        if restarts and rng.random() < 0.05:
            bench.car.restart()
        bench.run(1)
    assert "abcfeda".startswith("".join(bench.car.passed))
    assert bench.job.phase != "arrived" or bench.car.passed == list("abcfeda")
    assert restarts or bench.job.phase == "arrived", bench.job.reason
