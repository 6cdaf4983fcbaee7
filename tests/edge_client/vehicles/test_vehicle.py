"""Tests against a vehicle that others wrote, on Mosquitto."""

from itertools import groupby

import pytest

from edge_client.vehicles.messages import VehicleError
from shared.errors import BrokerError
from tests.brokers import Mosquitto, wait_until
from tests.edge_client.vehicles.on_broker import NAME, cancel, finish, resume, start, watch
from tests.edge_client.vehicles.stand_ins import error
from tests.virtual_vehicle.process import VirtualVehicle


def assert_at_rest(car, node):
    wait_until(lambda: car.state["lastNodeId"] == node and not car.state["nodeStates"])
    assert all("instantActions" in e["errorDescription"] for state in car.states for e in state["errors"])


def passed(car):
    return "".join(node for node, _ in groupby(car.nodes_passed) if len(node) == 1)


@pytest.mark.parametrize("x", [0.2, 1.2])
def test_the_vehicle_does_an_errand_and_comes_back_from_wherever_it_stands(broker, x):
    with VirtualVehicle(broker.url, x=x) as car, watch(broker) as vehicle:
        start(vehicle, "aca")
        assert finish(vehicle).visited == tuple("aca")
        assert_at_rest(car, "a")
        assert passed(car) == "abcba"


def test_the_vehicle_waits_at_a_stop_through_a_broker_restart_and_does_the_job_once(broker):
    with VirtualVehicle(broker.url) as car, watch(broker) as vehicle:
        start(vehicle, "bg", pause=None)
        vehicle.wait(NAME, lambda status: status.job.phase == "halted")
        broker.kill()
        vehicle.wait(NAME, lambda status: not status.online)
        broker.start()
        vehicle.wait(NAME, lambda status: status.online)
        resume(vehicle)
        assert finish(vehicle).phase == "arrived"
        assert_at_rest(car, "g")
        assert passed(car) == "abcg"


@pytest.mark.parametrize("dialect", [None, "vda-5050-lib"])
def test_the_vehicle_is_seen_to_move_stops_on_a_cancel_and_takes_a_job_from_there(broker, dialect):
    with VirtualVehicle(broker.url, speed=1.5) as car, watch(broker, dialect=dialect) as vehicle:
        start(vehicle, "g")
        vehicle.wait(NAME, lambda status: status.position.x > 0.4)
        cancel(vehicle)
        assert finish(vehicle).phase == "cancelled"
        start(vehicle, "a")
        assert finish(vehicle).phase == "arrived"
        assert_at_rest(car, "a")
        assert any(state["errors"] for state in car.states) == (dialect is None)


def test_the_vehicle_goes_round_a_lane_that_it_reports_blocked(broker):
    with VirtualVehicle(broker.url) as car, watch(broker) as vehicle:
        start(vehicle, "bc", pause=None)
        vehicle.wait(NAME, lambda status: status.job.phase == "halted")
        car.report(errors=[error("edgeBlocked", edgeId="b-c")])
        vehicle.wait(NAME, lambda status: status.errors)
        resume(vehicle)
        assert finish(vehicle).blocked == (("b", "c"),)
        wait_until(lambda: passed(car).endswith("befc"))


def test_the_vehicles_refusal_is_passed_on(broker):
    with VirtualVehicle(broker.url) as car, watch(broker) as vehicle:
        car.report(batteryState={"batteryCharge": 50, "charging": True})
        wait_until(lambda: car.state["batteryState"]["charging"])
        start(vehicle, "b")
        assert "not executable while charging" in finish(vehicle).reason


def test_a_vehicle_that_was_switched_off_is_offline(broker):
    with watch(broker) as vehicle:
        with VirtualVehicle(broker.url):
            vehicle.wait(NAME, lambda status: status.online)
        vehicle.wait(NAME, lambda status: not status.online)
        assert vehicle.status(NAME).hindrance == "the vehicle is offline"
    with watch(broker) as vehicle, pytest.raises(VehicleError, match="offline"):
        vehicle.wait(NAME, lambda status: status.online)


def test_a_broker_that_refuses_us_ends_the_wait(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous false") as broker, watch(broker) as vehicle:
        with pytest.raises(BrokerError, match="refuses anonymous"):
            vehicle.wait(NAME, lambda status: status.online)
        assert "refuses anonymous" in vehicle.status(NAME).hindrance
