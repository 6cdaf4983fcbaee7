"""Vehicles that depart from the standard, each as some public connector or simulator does."""

import pytest

from edge_client.vehicles.messages import VehicleError
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.on_broker import NAME, connected, watch
from tests.edge_client.vehicles.stand_ins import ScriptedVehicle, error, keys_in

HABITS = [
    "strict-keys",
    "needs-theta",
    "last-node",
    "no-horizon",
    "keeps-nodes",
    "stays-driving",
    "no-version",
    "no-position",
]


def meet(*habits, **options):
    """Returns a bench whose vehicle has had to be asked for its first state, or has sent one at last."""
    bench = Bench(connect=False, version="2.0.0", habits=habits, **options)
    bench.car.fields["lastNodeId"] = "a"
    bench.find_retained()
    bench.until(lambda: bench.status.online)
    return bench


@pytest.mark.parametrize("habit", HABITS)
def test_a_vehicle_with_a_habit_halts_at_each_stop_arrives_and_takes_another_errand(habit):
    bench = meet(habit)
    bench.send("abcfe", "ce", pause=None, actions=["pick", "drop"])
    bench.halt()
    bench.run(60)
    assert bench.car.passed == list("abc")
    bench.resume()
    assert bench.finish().phase == "arrived"
    bench.send("eda", "da")
    assert (bench.finish().phase, bench.car.passed) == ("arrived", list("abcfeda"))


@pytest.mark.parametrize("habit", HABITS)
def test_a_vehicle_with_a_habit_stops_on_a_cancel_and_comes_back(habit):
    bench = meet(habit)
    bench.car.moving, bench.car.steps = False, 1
    bench.send("abcg")
    bench.until(lambda: bench.job.reached == 1)
    bench.cancel()
    assert bench.finish().phase == "cancelled"
    bench.car.moving = True
    bench.send("ba")
    assert (bench.finish().phase, bench.car.passed) == ("arrived", list("aba"))


def test_the_dialect_isaac_has_its_own_key_and_lets_the_vehicle_pass_nodes_without_halting():
    habits = "strict-keys", "other-key", "no-version", "no-horizon", "stays-driving", "keeps-cancelled-nodes"
    bench = meet(*habits, dialect="isaac", map_id="")
    bench.car.moving = False
    bench.send("abcg")
    bench.until(lambda: bench.job.taken)
    bench.cancel()
    assert bench.finish().phase == "cancelled" and not bench.status.hindrance
    places = [node["nodePosition"] for node in bench.car.orders()[0]["nodes"]]
    assert [place.get("allowedDeviationXY") for place in places] == [None, 0.25, 0.25, None]


def test_a_vehicle_that_states_no_version_is_sent_no_request_that_might_deafen_it(caplog):
    bench = Bench(habits=["strict-keys", "other-key", "no-version"], period=1.0)
    bench.send("abc", "bc", pause=None, actions=["pick", "drop"])
    bench.halt()
    bench.run(0.5)
    bench.resume()
    assert bench.finish().phase == "arrived" and not bench.car.instant_actions()
    assert caplog.text.count("only the dialect isaac") == 1


def test_a_vehicle_that_comes_online_long_before_its_first_state_is_sent_nothing():
    bench = Bench(connect=False, habits=["strict-keys", "other-key", "no-version"], period=300.0)
    bench.car.announce()
    bench.until(lambda: bench.status.online)
    assert not bench.car.received


@pytest.mark.parametrize(
    ("dialect", "keys"),
    [
        (None, {"actionType", "allowedDeviationXY"}),
        ("schema-2.0", {"actionName", "allowedDeviationXy"}),
        ("vda-5050-lib", {"instantActions", "actionType", "allowedDeviationXy"}),
        ("isaac", {"instantActions", "actionType", "allowedDeviationXY"}),
    ],
)
def test_a_dialect_has_one_spelling_of_each_key(dialect, keys):
    bench = meet(dialect=dialect, x=0.2)
    bench.send("ab")
    bench.finish()
    spellings = {"instantActions", "actionType", "actionName", "allowedDeviationXY", "allowedDeviationXy"}
    assert keys_in([message for _, message in bench.car.received]) & spellings == keys


def test_a_vehicle_under_another_prefix_is_found_and_sent_nothing(broker):
    with (
        connected(ScriptedVehicle(), broker, prefix="uagv/v1") as car,
        watch(broker) as control,
        pytest.raises(VehicleError, match="heard under the prefix 'uagv/v1'") as caught,
    ):
        control.wait(NAME, lambda status: status.online)
    assert caught.value.argument == "prefix" and not car.received


def test_a_vehicle_that_reports_a_failed_goal_as_reached_has_not_arrived():
    bench = Bench(habits=["stays-behind"])
    bench.send("abc")
    assert bench.finish().reason == "the vehicle says that it has reached 'c', but it stands 8.0 m from it"


def test_a_vehicle_at_the_right_point_of_the_wrong_map_has_not_arrived():
    bench = Bench(habits=["stays-behind"])
    bench.send("ab")
    bench.car.position |= {"x": 4.0, "mapId": "cellar"}
    assert bench.finish().reason.endswith("but it is on the map 'cellar', not on 'ground'")


def test_a_position_that_lags_behind_the_last_node_is_waited_for():
    bench = Bench(habits=["stays-behind"])
    bench.send("ab")
    bench.until(lambda: bench.job.reached == 1)
    bench.car.position["x"] = 4.0
    assert bench.finish().phase == "arrived"


@pytest.mark.parametrize(
    ("fields", "seconds", "cause"),
    [
        ({}, 70, ""),
        ({"errors": [error("wheelSlip")]}, 70, "; it reports 'wheelSlip'"),
        ({"paused": True}, 700, "; the vehicle is paused"),
    ],
)
def test_a_vehicle_that_reports_but_gets_no_further_ends_the_job_with_the_cause_it_shows(
    fields, seconds, cause
):
    bench = Bench(period=1.0)
    bench.car.moving = False
    bench.send("abc")
    bench.car.report(**fields)
    assert bench.finish().reason == f"the vehicle has got no nearer to 'b' for {seconds + 1} s{cause}"
    assert not bench.car.nodes


def test_a_slow_vehicle_is_not_given_up():
    bench = Bench(period=1.0)
    bench.car.moving = False
    bench.send("ab")
    for _ in range(15):
        bench.car.position["x"] += 0.25
        bench.run(60)
    bench.car.moving = True
    assert bench.finish().phase == "arrived"
