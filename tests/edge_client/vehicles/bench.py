"""A master and a scripted vehicle on a made-up clock, with a network that loses what it is told to."""

from datetime import datetime, timezone

from edge_client.vehicles.contact import Timing
from edge_client.vehicles.master import Master
from edge_client.vehicles.messages import VehicleId
from shared.mqtt.connection import Connected, Received
from tests.edge_client.vehicles.stand_ins import Plan, ScriptedVehicle, ShortestRoutes

ID = VehicleId.parse("acme/0001")


class Bench:
    def __init__(self, graph=None, floors=None, connect=True, **vehicle):
        self.car, self.planner = ScriptedVehicle(**vehicle), ShortestRoutes(graph)
        self.now = 0.0
        self.master = Master(ID, floors or {}, Timing(), self.now)
        self.loses = lambda topic: False
        self.moving = True
        self.event(Connected())
        if connect:
            self.car.announce()
            self.until(lambda: self.status.online)

    @property
    def status(self):
        return self.master.status(self.now)

    @property
    def job(self):
        return self.status.job

    def send(self, route, stops=None, pause=3.0, avoid=()):
        self.master.send(self.planner, Plan(list(route), list(stops or route[-1:]), avoid), pause, self.now)
        self._advance()

    def event(self, event):
        self.master.contact.on_event(event, self.now)
        self._advance()

    def run(self, seconds):
        end = self.now + seconds
        self.until(lambda: self.now >= end, seconds + 1)

    def until(self, condition, seconds=600):
        deadline = self.now + seconds
        while not condition():
            assert self.now < deadline, self.status
            if self.car.outbox:
                topic, payload = self.car.outbox.popleft()
                if not self.loses(topic):
                    self.event(Received(ID.topic(topic), payload))
                continue
            self.now += 0.5
            if self.moving:
                self.car.step()
            self._advance()

    def finish(self):
        self.until(lambda: self.job.ended)
        return self.job

    def _advance(self):
        for command in self.master.advance(self.now):
            if not self.loses(command.topic):
                payload = ID.encode(command, self.master.contact.version, 0, datetime.now(timezone.utc))
                self.car.receive(command.topic, payload)
