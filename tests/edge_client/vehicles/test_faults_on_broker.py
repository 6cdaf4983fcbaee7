"""A scripted 2.1 vehicle on Mosquitto, for the faults that the virtual vehicle cannot be made to have."""

import pytest

from edge_client.vehicles.messages import VehicleError
from shared.errors import BrokerError
from tests.brokers import wait_until
from tests.edge_client.vehicles.on_broker import NAME, cancel, connected, finish, start, watch
from tests.edge_client.vehicles.stand_ins import ScriptedVehicle, error


@pytest.fixture
def car():
    return ScriptedVehicle()


def test_what_a_dead_vehicle_left_on_the_broker_starts_no_job(broker, car):
    with connected(car, broker), watch(broker) as vehicle:
        vehicle.wait(NAME, lambda status: status.online)
    with watch(broker, timeout=1.0) as vehicle, pytest.raises((VehicleError, BrokerError)):
        start(vehicle, "b")
    assert vehicle.status(NAME).job is None


def test_an_order_lost_in_a_broker_restart_is_done_once(broker, car):
    car.ignores = {"order"}
    with connected(car, broker), watch(broker) as vehicle:
        start(vehicle, "cg")
        wait_until(car.orders)
        broker.kill()
        car.ignores = set()
        broker.start()
        assert finish(vehicle).phase == "arrived"
    assert len(car.accepted) == 2 and car.passed == list("abcg")
    assert [order["headerId"] for order in car.orders()] == sorted({o["headerId"] for o in car.orders()})


def test_a_busy_vehicle_takes_a_job_once_its_order_is_cancelled(broker, car):
    car.nodes, car.fields["orderId"] = [{"nodeId": "c", "sequenceId": 4, "released": False}], "theirs"
    with connected(car, broker), watch(broker) as vehicle:
        with pytest.raises(VehicleError, match="busy with order 'theirs'"):
            start(vehicle, "b")
        cancel(vehicle)
        vehicle.wait(NAME, lambda status: status.online and not status.hindrance)
        start(vehicle, "b")
        assert finish(vehicle).phase == "arrived"


@pytest.mark.parametrize(
    ("report", "phase", "reason"),
    [(error("edgeBlocked", edgeId="b-c"), "arrived", ""), (error("motor", "FATAL"), "failed", "'motor'")],
)
def test_trouble_on_a_lane_ends_in_a_way_round_or_a_reason(broker, car, report, phase, reason):
    car.obstacles["b", "c"] = report
    with connected(car, broker), watch(broker) as vehicle:
        start(vehicle, "g")
        job = finish(vehicle)
    assert job.phase == phase and reason in job.reason
    assert not car.nodes and ("g" in car.passed) == (phase == "arrived")
