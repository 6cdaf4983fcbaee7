"""For benchmarks: clients that train nothing, thousands to a process.

Each is the real state machine on a connection of its own. It fetches and checks the model, and then uploads a
delta that was made once, with no state folder. They share one thread, as a `Link` each would need too many.
"""

import random
import selectors
import socket
import time
from dataclasses import dataclass
from multiprocessing.queues import SimpleQueue

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edge_client.federation.machine import LogReceipt, Participant, Recall, TakeTurn
from shared.mqtt.address import Address
from shared.mqtt.topics import Topics
from shared.protocol.messages import Chunk, Message, Will, encode_message, parse_from_coordinator

_TICK_SECONDS = 0.5
_KEEPALIVE_SECONDS = 30
_CONNECTIONS_A_TICK = 50  # Mosquitto's backlog is 100.


@dataclass(frozen=True)
class Behaviour:
    upload: bytes
    dropout: float  # the share of turns that end with a cut, in training or mid-upload
    away_seconds: float


def host(url: str, names: list[str], behaviour: Behaviour, receipts: SimpleQueue) -> None:
    """Runs until it is killed. Each acknowledgement goes to `receipts`, as a round and a name."""
    selector = selectors.DefaultSelector()
    clients = [_IdleClient(Address.parse(url), name, behaviour, receipts, selector) for name in names]
    while True:
        now = time.monotonic()
        for client in [client for client in clients if client.returns_at <= now][:_CONNECTIONS_A_TICK]:
            client.connect()
        for client in clients:
            client.tick(now)
        while (left := now + _TICK_SECONDS - time.monotonic()) > 0:
            for key, events in selector.select(left):
                key.data.serve(events)


class _IdleClient:
    def __init__(
        self,
        address: Address,
        name: str,
        behaviour: Behaviour,
        receipts: SimpleQueue,
        selector: selectors.BaseSelector,
    ) -> None:
        self.returns_at = 0.0
        self._address, self._name, self._behaviour = address, name, behaviour
        self._receipts, self._selector, self._random = receipts, selector, random.Random(name)
        self._outward = Topics().from_client(name)
        self._mqtt: Client | None = None

    def connect(self) -> None:
        self._participant = Participant(self._random.getrandbits(48))
        self._cut, self.returns_at = "", float("inf")
        inward = [(Topics().announcement, 0), (Topics().to_client(self._name), 0)]
        self._mqtt = mqtt = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        mqtt.will_set(self._outward, encode_message(Will()))
        mqtt.on_connect = lambda *_: mqtt.subscribe(inward)
        mqtt.on_subscribe = lambda *_: self._participant.connect(time.monotonic())
        mqtt.on_message = lambda _, __, message: self._participant.receive(
            parse_from_coordinator(bytes(message.payload)), time.monotonic()
        )
        mqtt.connect(self._address.host, self._address.port, _KEEPALIVE_SECONDS)
        self._socket, self._events = mqtt.socket(), selectors.EVENT_READ
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._selector.register(self._socket, self._events, self)

    def serve(self, events: int) -> None:
        if events & selectors.EVENT_READ:
            self._mqtt.loop_read()
        self.tick(time.monotonic())

    def tick(self, now: float) -> None:
        if not self._mqtt:
            return
        self._participant.tick(now)
        if (away := self._act(now)) is None:
            if self._mqtt.want_write():
                self._mqtt.loop_write()
            away = 1.0 if self._mqtt.loop_misc() else None
        if away is not None:
            self._selector.unregister(self._socket)
            self._socket.close()
            self._mqtt, self.returns_at = None, now + away
        elif self._events != (
            events := selectors.EVENT_READ | selectors.EVENT_WRITE * self._mqtt.want_write()
        ):
            self._events = self._selector.modify(self._socket, events, self).events

    def _act(self, now: float) -> float | None:
        """Carries out the machine's actions, and returns for how long the client goes away, if it does."""
        while self._participant.actions:
            match action := self._participant.actions.popleft():
                case Recall(invite) if invite.is_last:
                    return float("inf")
                case Recall(invite):
                    self._participant.fetch(invite, now)
                    self._participant.tick(now)
                case TakeTurn():
                    drops_out = self._random.random() < self._behaviour.dropout
                    self._cut = self._random.choice(["training", "upload"]) if drops_out else ""
                    if self._cut == "training":
                        return self._behaviour.away_seconds
                    self._participant.offer(self._behaviour.upload, self._random.randint(6, 300), now)
                case Chunk(offset=offset) if offset and self._cut:
                    return self._behaviour.away_seconds
                case Message():
                    self._mqtt.publish(self._outward, encode_message(action))
                case LogReceipt(_, number, refusal) if not refusal:
                    self._receipts.put((number, self._name))
        return None
