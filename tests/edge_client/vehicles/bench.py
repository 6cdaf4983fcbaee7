"""A master and a scripted vehicle on a made-up clock, with a network that loses what it is told to."""

from datetime import datetime, timezone

import msgspec

from edge_client.vehicles.contact import Timing
from edge_client.vehicles.dialects import DIALECTS
from edge_client.vehicles.master import Master, Vehicle
from edge_client.vehicles.messages import VehicleId
from edge_client.vehicles.progress import Progress
from shared.mqtt.connection import Connected, Disconnected, Received
from tests.edge_client.vehicles.stand_ins import ScriptedVehicle, closed, make_plan, make_site

ID = VehicleId.parse("acme/0001")


class Bench:
    """Its vehicle reports at each event, and also every `period` seconds if that is set."""

    def __init__(self, site=None, floors=None, connect=True, dialect=None, period=30.0, **vehicle):
        self.car, self.site, self.period = ScriptedVehicle(**vehicle), site or make_site(), period
        self.now = 0.0
        self._new_master = lambda: Master(
            Vehicle(ID, DIALECTS.get(dialect)), floors or {}, Timing(), self.now
        )
        self.master = self._new_master()
        self.loses = lambda topic: False
        self.event(Connected())
        if connect:
            self.car.announce()
            self.car.report()
            self.until(lambda: self.status.online)

    @property
    def status(self):
        return self.master.status(self.now)

    @property
    def job(self):
        return self.status.job

    def send(self, route, stops=None, pause=3.0, **fields):
        progress = self.master.prepare(self.site, make_plan(route, stops, **fields), pause, self.now)
        self.master.take_up(progress, self.site, self.now)
        self._advance()

    def resume(self):
        self.master.job.resume(self.now)
        self._advance()

    def cancel(self):
        self.master.cancel(self.now)
        self._advance()

    def close(self, *links):
        self.site = closed(self.site, *links)

    def find_retained(self, connection="ONLINE"):
        """Delivers what the vehicle announced before the master started."""
        self.car.announce(connection)
        topic, payload = self.car.outbox.pop()
        self.event(Received(ID.topic(topic), payload, retained=True))

    def cut_link(self):
        self.loses = lambda topic: True
        self.event(Disconnected("gone"))

    def mend_link(self):
        self.loses = lambda topic: False
        self.event(Connected())
        self.car.announce()

    def restart(self):
        """Starts a new master, which knows only what the last one would have stored."""
        stored = msgspec.json.decode(msgspec.json.encode(self.job), type=Progress)
        self.car.outbox.clear()
        self.master = self._new_master()
        self.master.take_up(stored, self.site, self.now)
        self.event(Connected())
        self.car.announce()

    def event(self, event):
        self.master.contact.on_event(event, self.now)
        self._advance()

    def run(self, seconds):
        end = self.now + seconds
        self.until(lambda: self.now >= end and not self.car.outbox, seconds + 1)

    def until(self, condition, seconds=1000):
        deadline = self.now + seconds
        while not condition():
            assert self.now < deadline, self.status
            if self.car.outbox:
                topic, payload = self.car.outbox.popleft()
                if not self.loses(topic):
                    self.event(Received(ID.topic(topic), payload))
                continue
            self.now += 0.5
            self.car.step()
            if self.period and self.now % self.period == 0:
                self.car.report()
            self._advance()

    def halt(self):
        self.until(lambda: self.job.phase == "halted" or self.job.ended)
        assert self.job.phase == "halted", self.job.reason
        return self.job.halt

    def finish(self):
        self.until(lambda: self.job.ended)
        return self.job

    def _advance(self):
        for command in self.master.advance(self.site, self.now):
            if not self.loses(command.topic):
                payload = ID.encode(command, self.master.contact.version, 0, datetime.now(timezone.utc))
                self.car.receive(command.topic, payload)
