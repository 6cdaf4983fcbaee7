"""Runs both ends of a job on a real broker."""

import threading
import time
from contextlib import contextmanager

from edge_client.vehicles.contact import Timing
from edge_client.vehicles.control import MasterControl
from edge_client.vehicles.dialects import DIALECTS
from edge_client.vehicles.master import Vehicle
from edge_client.vehicles.messages import DEFAULT_PREFIX, VehicleId
from edge_client.vehicles.routes import plan_from
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from tests.edge_client.vehicles.stand_ins import ShortestRoutes

NAME = "acme/0001"
PLANNER = ShortestRoutes()


def watch(broker, timeout=60.0, names=(NAME,), dialect=None, planner=PLANNER):
    vehicles = [Vehicle(VehicleId.parse(name), DIALECTS.get(dialect)) for name in names]
    timing = Timing(timeout, retry=0.5)
    return MasterControl(Address.parse(broker.url), Credentials(), vehicles, lambda: planner.site, {}, timing)


def start(control, stops, pause=0.1):
    control.wait(NAME, lambda status: status.online)
    with control.transition() as now:
        master, site = control.masters[NAME], PLANNER.site
        plan = plan_from(PLANNER, stops, master.locate(site, now))
        master.take_up(master.prepare(site, plan, pause, now), site, now)


def resume(control):
    with control.transition() as now:
        control.masters[NAME].job.resume(now)


def cancel(control):
    with control.transition() as now:
        control.masters[NAME].cancel(now)


def finish(control):
    return control.wait(NAME, lambda status: status.job.ended).job


@contextmanager
def connected(car, broker, prefix=DEFAULT_PREFIX, period=0.5):
    """Runs a `ScriptedVehicle`, which has the broker retain all that it says, as some real ones do."""
    vehicle, done = VehicleId.parse(car.name, prefix), threading.Event()
    topics = [vehicle.topic("order"), vehicle.topic("instantActions")]

    def run():
        reported_at = time.monotonic()
        while not done.is_set():
            event = link.receive(0.02)
            if isinstance(event, Connected):
                car.announce()
            if isinstance(event, Received):
                car.receive(event.topic.rpartition("/")[2], event.payload)
            elif isinstance(event, Connected) or time.monotonic() - reported_at > period:
                car.report()
            else:
                car.step()
            while car.outbox:
                topic, payload = car.outbox.popleft()
                link.publish(vehicle.topic(topic), payload, retain=True)
                reported_at = time.monotonic()

    address = Address.parse(broker.url)
    with Link(address, Credentials(), name="car", subscriptions=topics, longest_retry=0.5) as link:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        try:
            yield car
        finally:
            done.set()
            thread.join()
