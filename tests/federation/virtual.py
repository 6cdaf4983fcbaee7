"""A fleet on a virtual clock and a link that misbehaves. The state machines and stores are the real ones."""

import contextlib
import heapq
import itertools
import random

from coordinator import serve
from coordinator.run import read_history, read_status
from coordinator.store.database import open_database
from coordinator.store.run_store import RunStore
from edge_client.federation import join
from edge_client.federation.conditions import Conditions
from edge_client.federation.machine import Participant
from edge_client.federation.store import ClientStore
from edge_client.federation.turns import take_turn
from shared.protocol.messages import PROTOCOL, Will, encode_message, parse_from_client, parse_from_coordinator
from shared.storage import lock_folder
from tests.federation.standin import StandIn

COORDINATOR = "<coordinator>"


def with_protocol(payload, number):
    return payload.replace(b'"protocol":%d' % PROTOCOL, b'"protocol":%d' % number, 1)


class Crash(BaseException):
    """Ends the process that is running, with none of its error handling."""


class VirtualFleet:
    def __init__(self, folder, seed=0):
        self.folder, self.run_folder, self.random = folder, folder / "run", random.Random(seed)
        self.now = 0.0
        self.loss = self.duplication = self.disorder = self.crash_rate = 0.0
        self.crashes = 0
        self.tamper = lambda sender, receiver, payload: payload  # None drops it
        self.training_seconds = lambda name, number: self.random.uniform(0.1, 3)
        self.learners, self.pins, self.revoked = {}, {}, set()
        self.conditions, self.staying, self.sharing_words = {}, set(), set()
        self.names = {}  # of the processes that go by another's
        self.processes, self.over, self.sent = {}, set(), []
        self._events, self._order, self._closing = [], itertools.count(), contextlib.ExitStack()
        self._running = None
        self._every_half_second()

    def start(self, *names):
        for name in names:
            self.over.discard(name)
            self._start_coordinator() if name == COORDINATOR else self._start_client(name)
            self._in(name, self.processes[name].connect)

    def observe(self, name, **conditions):
        self.conditions[name] = self.conditions.get(name, Conditions())._replace(**conditions)
        if name in self.processes:
            self.processes[name].observe(self.conditions[name])

    def kill(self, name):
        if self.processes.pop(name, None) and name != COORDINATOR:
            self.send(name, COORDINATOR, encode_message(Will()))
        if name == COORDINATOR:
            self._closing.close()

    def run_until(self, condition, seconds=5000):
        limit = self.now + seconds
        while not condition():
            self.now, _, event = heapq.heappop(self._events)
            assert self.now < limit, f"stuck: {self.status()}"
            event()

    def run_for(self, seconds):
        until = self.now + seconds
        self.run_until(lambda: self.now >= until, seconds + 1)

    def run_until_idle(self):
        limit = self.now + 5000
        while self.status().state != "idle":
            assert self.now < limit, f"never idle: {self.status()}"
            self.run_for(1)

    def finish(self):
        self.run_until(lambda: self.processes.keys() == {COORDINATOR} and self.progress.is_done)

    @property
    def progress(self):
        return self.processes[COORDINATOR].machine.progress

    def status(self):
        return read_status(self.run_folder)

    def client_status(self, name):
        return next(client for client in self.status().clients if client.name == name)

    def history(self):
        return read_history(self.run_folder)

    def messages(self, kind, sender=None, receiver=None):
        parsed = (
            (parse_from_coordinator if by == COORDINATOR else parse_from_client)(payload)
            for by, to, payload in self.sent
            if sender in (None, by) and receiver in (None, to)
        )
        return [message for message in parsed if isinstance(message, kind)]

    def send(self, sender, receiver, payload):
        self.sent.append((sender, receiver, payload))
        if (payload := self.tamper(sender, receiver, payload)) is None:
            return
        for _ in range((self.random.random() >= self.loss) + (self.random.random() < self.duplication)):
            delay = self.random.uniform(0, 8) if self.random.random() < self.disorder else 0.01
            self._later(delay, lambda: self._deliver(sender, receiver, payload))

    def maybe_crash(self, *_):
        if self._running and self.random.random() < self.crash_rate:
            raise Crash

    def _deliver(self, sender, receiver, payload):
        if process := self.processes.get(receiver):
            arguments = (self.names.get(sender, sender), payload) if receiver == COORDINATOR else (payload,)
            self._in(receiver, lambda: (process.receive(*arguments), process.tick()))

    def _publish(self, sender, receivers, payload):
        self.maybe_crash()
        for receiver in receivers:
            self.send(sender, receiver, payload)

    def _start_coordinator(self):
        def publish(client, payload):
            everyone = [name for name in self.processes if name != COORDINATOR]
            duplicates = [process for process, name in self.names.items() if name == client]
            self._publish(COORDINATOR, [client, *duplicates] if client else everyone, payload)

        self._closing.enter_context(lock_folder(self.run_folder))
        store = RunStore(self.run_folder, self._closing.enter_context(open_database(self.run_folder)))
        self.processes[COORDINATOR] = serve.Service(
            store,
            publish,
            clock=lambda: self.now,
            revoked=lambda: self.revoked,
            on_round=self.maybe_crash,
        )

    def _start_client(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        store = ClientStore(self.folder / name)
        pins = store.add_pins(self.pins.get(name, ()))

        def end_turn(request):
            learner = self.learners.get(name, StandIn())
            taken = take_turn(store, learner, name, pins, *request, shares_words=name in self.sharing_words)
            if taken:
                store.commit(taken.stored)
            process.end_turn(taken and taken.stored)

        def start_turn(request):
            self._later(
                self.training_seconds(name, request.invite.round),
                lambda: self.processes.get(name) is process and self._in(name, lambda: end_turn(request)),
            )

        self.processes[name] = process = join.Service(
            store,
            pins,
            Participant(self.random.getrandbits(48), stay=name in self.staying),
            clock=lambda: self.now,
            publish=lambda payload: self._publish(name, [COORDINATOR], payload),
            start_turn=start_turn,
            shares_words=name in self.sharing_words,
        )
        self.observe(name)
        process.resume()

    def _in(self, name, step):
        self._running = name
        try:
            step()
        except Crash:
            self.crashes += 1
            self.kill(name)
            self._later(self.random.uniform(0, 10), lambda: self.start(name))
        else:
            if name != COORDINATOR and self.processes[name].participant.is_over:
                self.over.add(name)
                self.kill(name)
        finally:
            self._running = None

    def _every_half_second(self):
        self._later(0.5, self._every_half_second)
        for name, process in list(self.processes.items()):
            self._in(name, process.tick)

    def _later(self, delay, event):
        heapq.heappush(self._events, (self.now + delay, next(self._order), event))
