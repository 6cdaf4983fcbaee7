"""Runs both ends of a job on a real broker."""

import threading
from contextlib import contextmanager

from edge_client.vehicles.contact import Timing
from edge_client.vehicles.vehicle import Vehicle
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from tests.edge_client.vehicles.bench import ID
from tests.edge_client.vehicles.stand_ins import ShortestRoutes

PLANNER = ShortestRoutes()


def watch(broker, timeout=60.0):
    return Vehicle(Address.parse(broker.url), Credentials(), ID, timing=Timing(timeout, retry=0.5))


def start(vehicle, stops, pause=0.1):
    vehicle.wait(lambda status: status.online)
    vehicle.send(PLANNER, PLANNER.reroute(stops, vehicle.locate(PLANNER.graph).waypoint), pause)


def finish(vehicle):
    return vehicle.wait(lambda status: status.job.ended).job


@contextmanager
def connected(car, broker):
    """Runs a `ScriptedVehicle`, which has the broker retain all that it says, as some real ones do."""
    topics, done = [ID.topic("order"), ID.topic("instantActions")], threading.Event()

    def run():
        while not done.is_set():
            event = link.receive(0.02)
            if isinstance(event, Connected):
                car.announce()
                car.report()
            elif isinstance(event, Received):
                car.receive(event.topic.rpartition("/")[2], event.payload)
            else:
                car.step()
            while car.outbox:
                topic, payload = car.outbox.popleft()
                link.publish(ID.topic(topic), payload, retain=True)

    with Link(Address.parse(broker.url), Credentials(), name="car", subscriptions=topics) as link:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield car
        finally:
            done.set()
            thread.join()
