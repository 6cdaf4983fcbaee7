"""Tests against a vehicle that others wrote, on Mosquitto."""

import pytest

from edge_client.vehicles.messages import VehicleError
from shared.errors import BrokerError
from tests.brokers import Mosquitto, wait_until
from tests.edge_client.vehicles.on_broker import PLANNER, finish, start, watch
from tests.edge_client.vehicles.stand_ins import Plan, error
from tests.virtual_vehicle.process import VirtualVehicle


def assert_at_rest(car, node):
    wait_until(lambda: car.state["lastNodeId"] == node and not car.state["nodeStates"])
    assert not any(state["errors"] for state in car.states)


@pytest.mark.parametrize("x", [0.0, 0.2, 1.2])
def test_the_vehicle_does_an_errand_and_comes_back_from_wherever_it_stands(broker, x):
    with VirtualVehicle(broker.url, x=x) as car, watch(broker) as vehicle:
        start(vehicle, "aca")
        assert finish(vehicle).visited == tuple("aca")
        assert_at_rest(car, "a")
        assert car.nodes_passed[x > 1 :] == list("abcba")


def test_the_vehicle_waits_at_a_stop_through_a_broker_restart_and_does_the_job_once(broker):
    with VirtualVehicle(broker.url) as car, watch(broker) as vehicle:
        start(vehicle, "bg", pause=None)
        vehicle.wait(lambda status: status.job.phase == "halted")
        broker.kill()
        vehicle.release()
        vehicle.wait(lambda status: not status.online)
        broker.start()
        assert finish(vehicle).phase == "arrived"
        assert_at_rest(car, "g")
        assert car.nodes_passed == list("abcg")


def test_the_vehicle_is_seen_to_move_stops_on_a_cancel_and_takes_a_job_from_there(broker):
    with VirtualVehicle(broker.url, speed=1.5) as car, watch(broker) as vehicle:
        start(vehicle, "g")
        vehicle.wait(lambda status: status.position.x > 0.4)
        vehicle.cancel()
        assert finish(vehicle).phase == "cancelled"
        start(vehicle, "a")
        assert finish(vehicle).phase == "arrived"
        assert_at_rest(car, "a")


def test_the_vehicle_goes_round_a_lane_that_it_reports_blocked(broker):
    with VirtualVehicle(broker.url) as car, watch(broker) as vehicle:
        start(vehicle, "bc", pause=None)
        vehicle.wait(lambda status: status.job.phase == "halted")
        car.report(errors=[error("edgeBlocked", edgeId="b-c")])
        vehicle.wait(lambda status: status.errors)
        vehicle.release()
        assert finish(vehicle).route == tuple("befc")
        wait_until(lambda: car.nodes_passed == list("abbefc"))


def test_the_vehicles_refusal_is_passed_on(broker):
    with VirtualVehicle(broker.url) as car, watch(broker) as vehicle:
        car.report(batteryState={"batteryCharge": 50, "charging": True})
        wait_until(lambda: car.state["batteryState"]["charging"])
        start(vehicle, "b")
        assert "not executable while charging" in finish(vehicle).reason


def test_leaving_cancels_the_job(broker):
    with VirtualVehicle(broker.url) as car:
        with watch(broker) as vehicle:
            start(vehicle, "bc", pause=None)
            vehicle.wait(lambda status: status.job.phase == "halted")
        assert_at_rest(car, "b")


def test_a_vehicle_that_was_switched_off_is_offline(broker):
    with watch(broker) as vehicle:
        with VirtualVehicle(broker.url):
            vehicle.wait(lambda status: status.online)
        vehicle.wait(lambda status: not status.online)
        with pytest.raises(VehicleError, match="offline"):
            vehicle.send(PLANNER, Plan("ab", "b"))
    with watch(broker) as vehicle, pytest.raises(VehicleError, match="offline"):
        vehicle.wait(lambda status: status.online)


def test_a_broker_that_refuses_us_ends_the_wait(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous false") as broker, watch(broker) as vehicle:
        with pytest.raises(BrokerError, match="refuses anonymous"):
            vehicle.wait(lambda status: status.online)
        assert "refuses anonymous" in vehicle.status().hindrance
