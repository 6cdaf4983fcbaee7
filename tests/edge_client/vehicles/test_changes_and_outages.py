"""Jobs during which the map changes or the link drops. Nothing may move unasked."""

from dataclasses import replace

import pytest

from edge_client.vehicles.location import label
from edge_client.vehicles.messages import VehicleError
from shared.site import edits
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.stand_ins import make_site

STOPPED, CLEAR = ({"eStop": value, "fieldViolation": False} for value in ("MANUAL", "NONE"))


@pytest.fixture
def waiting():
    """A job that has waited at b for a while, on its way to c."""
    bench = Bench()
    bench.send("abc", "bc", pause=None)
    bench.halt()
    bench.run(1)
    return bench


@pytest.fixture
def driving():
    """A job whose vehicle has taken the order from a to g, and has yet to reach b."""
    bench = Bench()
    bench.car.moving = False
    bench.send("abcg")
    bench.run(1)
    return bench


def named(site, **names):
    return site.with_waypoints(*(replace(site.waypoints[key], names=(name,)) for key, name in names.items()))


def test_a_later_leg_goes_round_a_lane_that_is_closed_meanwhile_and_says_why(waiting):
    waiting.close("bc")
    waiting.run(1)
    assert waiting.job.detour == "the lane from 'b' to 'c' is closed"
    assert list(waiting.job.unsent_route()) == list("efc")
    waiting.resume()
    assert (waiting.finish().phase, waiting.car.passed) == ("arrived", list("abefc"))


def test_with_no_way_round_it_waits_until_a_lane_opens(waiting):
    waiting.close("bc", "cf")
    waiting.resume()
    assert waiting.halt().reason == "the lane from 'b' to 'c' is closed, and no open lanes lead to 'c'"
    waiting.run(600)
    assert waiting.car.passed == list("ab")
    waiting.site = make_site()
    assert waiting.finish().phase == "arrived"


def test_an_order_whose_lane_is_closed_is_cancelled_and_another_goes_round(driving):
    driving.close("bc")
    driving.run(1)
    driving.car.moving = True
    assert driving.finish().phase == "arrived" and len(driving.car.cancels()) == 1
    assert ("b", "c") not in zip(driving.car.passed, driving.car.passed[1:], strict=False)


def test_a_vehicle_leaves_a_lane_that_is_closed_round_it_by_the_nearer_end(driving):
    driving.car.position["x"] = 3.0
    driving.close("ab")
    driving.run(1)
    driving.car.moving = True
    assert driving.finish().phase == "arrived"
    assert [node for node in driving.car.passed if len(node) == 1] == list("abcg")


def test_an_order_stays_as_it_was_sent_when_its_waypoints_move_or_go_and_the_job_warns(driving):
    driving.site = named(driving.site, c="the hall", g="the lab")
    driving.run(1)
    moved = driving.site.with_waypoints(replace(driving.site.waypoints["g"], position=(12.0, 2.5)))
    driving.site = edits.remove_waypoint(moved, "c")
    driving.car.moving = True
    too_late = "after the order was sent, so the vehicle drives to where it was"
    assert driving.finish().warnings == (
        f"'the hall' was deleted {too_late}",
        f"'the lab' was moved by 2.5 m {too_late}",
    )
    assert (driving.job.order.nodes[-1].y, len(driving.car.orders())) == (0, 1)


def test_a_cancel_during_a_long_outage_is_sent_once_the_vehicle_is_heard(driving):
    driving.cut_link()
    driving.run(10)
    driving.cancel()
    driving.run(300)
    assert driving.job.phase == "cancelling" and driving.car.nodes
    driving.mend_link()
    assert driving.finish().phase == "cancelled" and not driving.car.nodes


def test_a_job_that_fails_in_an_outage_still_owes_its_cancel_after_a_restart(driving):
    driving.cut_link()
    assert driving.finish().owes_cancel and 35 < driving.now < 40
    driving.restart()
    driving.mend_link()
    driving.until(lambda: driving.job.is_over)
    assert not driving.car.nodes


@pytest.mark.parametrize(("pause", "seconds"), [(3.0, 34), (None, 3600)])
def test_a_job_at_a_stop_outlasts_an_outage_that_began_long_after_the_last_state(pause, seconds):
    bench = Bench()
    bench.send("abc", "bc", pause=pause)
    bench.halt()
    bench.run(2 if pause else 25)
    bench.cut_link()
    bench.run(seconds)
    bench.mend_link()
    bench.until(lambda: bench.status.online)
    if pause is None:
        bench.resume()
    assert bench.finish().phase == "arrived"


def test_a_go_ahead_is_refused_during_an_emergency_stop_or_an_outage(waiting):
    waiting.car.report(safetyState=STOPPED)
    waiting.run(1)
    with pytest.raises(VehicleError, match="emergency stop"):
        waiting.resume()
    waiting.car.report(safetyState=CLEAR)
    waiting.run(1)
    waiting.cut_link()
    with pytest.raises(VehicleError, match="broker cannot be reached"):
        waiting.resume()
    waiting.mend_link()
    waiting.run(100)
    assert waiting.job.waits_for_person and waiting.car.passed == list("ab")


@pytest.mark.parametrize("trouble", ["dead link", "emergency stop", "lost order", "restart"])
def test_a_go_ahead_lapses_on_trouble_that_was_not_yet_known(waiting, trouble):
    waiting.loses = lambda topic: trouble == "dead link" or (trouble, topic) == ("lost order", "order")
    waiting.car.fields["safetyState"] = STOPPED if trouble == "emergency stop" else CLEAR
    waiting.resume()
    if trouble == "restart":
        waiting.restart()
    waiting.run(10)
    waiting.loses = lambda topic: False
    waiting.car.report(safetyState=CLEAR)
    waiting.run(100)
    assert waiting.job.waits_for_person and waiting.car.passed == list("ab")
    waiting.resume()
    assert waiting.finish().phase == "arrived"


def test_a_vehicle_that_reports_seldom_and_ignores_requests_can_still_be_let_go_on(waiting):
    waiting.car.ignores = {"stateRequest"}
    waiting.resume()
    waiting.run(35)
    waiting.resume()
    assert waiting.finish().phase == "arrived"


@pytest.mark.parametrize(
    ("place", "words"),
    [
        ("g", "'the lab'"),
        ("c", "a waypoint 4 m from 'the lab'"),
        ("z", "a deleted waypoint"),
        (("b", "c"), "a lane 8 m from 'the lab'"),
        (("c", "g"), "a lane to 'the lab'"),
    ],
)
def test_a_message_tells_a_place_by_names_and_not_by_its_id(place, words):
    assert label(named(make_site(), g="the lab"), place) == words
