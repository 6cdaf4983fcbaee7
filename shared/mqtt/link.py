"""A link to the broker, which reconnects by itself and runs on its own thread.

The thread only moves messages between the socket and two bounded queues, so its owner may train
for as long as it likes without missing a keepalive. Delivery is at most once, and some brokers reorder.
"""

import contextlib
import logging
import random
import re
import secrets
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

from typing_extensions import Self

from shared.errors import BrokerError
from shared.mqtt.address import Address
from shared.mqtt.connection import (
    CLOSED,
    Connected,
    Connection,
    Disconnected,
    Event,
    Login,
    Outgoing,
    Received,
    RefusedError,
    echo_returns,
)
from shared.mqtt.credentials import Credentials

QUEUE_BYTES = 64 * 2**20
_ITEM_BYTES = 512  # This is added to each payload's size, so that a flood of empty messages is bounded too.
_FLUSH_SECONDS = 3.0
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 30.0
_STABLE_SECONDS = 10.0
_REMEMBERED_MESSAGES = 64

T = TypeVar("T")

_log = logging.getLogger(__name__)


def _client_id(name: str) -> str:
    """Returns a random client id of at most 23 letters and digits, which every broker accepts.

    It must not be guessable, since a connection evicts any other that has the same id.
    """
    return re.sub("[^A-Za-z0-9]", "", name)[:9] + secrets.token_hex(7)


class Link:
    """A context manager that stays connected to a broker, and publishes and receives messages.

    The `will` is published when the link breaks, and also when it is closed. `trial` is a topic and a size:
    before each connection such a message is sent, and `passed_trial` says whether it came back.
    """

    def __init__(
        self,
        address: Address,
        credentials: Credentials,
        *,
        name: str,
        subscriptions: Sequence[str],
        will: tuple[str, bytes] | None = None,
        keepalive: int = 30,
        trial: tuple[str, int] | None = None,
        longest_retry: float = _LONGEST_RETRY_SECONDS,
    ) -> None:
        tls = credentials.tls_context() if address.tls else None
        client_id = credentials.client_id or _client_id(name)
        self._login = Login(address, credentials, tls, client_id, subscriptions, will, keepalive)
        self._trial = trial
        self.passed_trial = False
        self._inbox: BoundedQueue[Event] = BoundedQueue(QUEUE_BYTES)
        self._outbox: BoundedQueue[Outgoing] = BoundedQueue(QUEUE_BYTES)
        self._closing, self._backoff = threading.Event(), Backoff(longest_retry)
        self._connected_at: float | None = None
        self._has_connected = False
        self._last_failure: Disconnected | None = None
        self._error: BrokerError | None = None
        self._thread = threading.Thread(target=self._run, name=f"link {name}", daemon=True)

    def __enter__(self) -> Self:
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_writer.setblocking(False)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._login.will:
            self.publish(*self._login.will)
        # A thread that is still connecting has nothing to flush, and ends by itself.
        timeout = 2 * _FLUSH_SECONDS if self._connected_at else 0.1
        self._closing.set()
        self._wake_thread()
        self._thread.join(timeout)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Queues a message without waiting. While the link is down, the message is dropped."""
        if self._connected_at and self._outbox.put(Outgoing(topic, payload, retain), len(payload)):
            self._wake_thread()  # If the queue was not empty, the thread has been woken already.

    def receive(self, timeout: float | None) -> Event | None:
        """Returns the next event, or None after the timeout or a `wake`. Raises if the link gave up."""
        event = self._inbox.take(0 if self._error else timeout)
        if event is None and self._error:
            raise self._error
        return event

    def wake(self) -> None:
        """Makes the current or next `receive` return without waiting. Any thread may call it."""
        self._inbox.wake()

    def _wake_thread(self) -> None:
        # If the socket is full, the thread will wake anyway. If it is closed, the thread has ended.
        with contextlib.suppress(OSError):
            self._wakeup_writer.send(b"!")

    def _run(self) -> None:
        try:
            self._keep_connected()
        except RefusedError as error:
            self._error = error
        except Exception as error:  # The owner would otherwise wait for ever on a dead thread.
            self._error = BrokerError(f"the link to {self._login.address} failed: {error!r}")
        finally:
            self._connected_at = None
            self._wakeup_reader.close()
            self._wakeup_writer.close()
            self._inbox.wake()

    def _keep_connected(self) -> None:
        while not self._closing.is_set():
            if self._trial:
                self.passed_trial = echo_returns(self._login, *self._trial)
            with contextlib.closing(Connection(self._login, self._on_event)) as connection:
                connection.open()
                self._exchange(connection)
            if connection.ended is None or self._closing.is_set():
                return
            seconds_connected = time.monotonic() - self._connected_at if self._connected_at else 0
            self._connected_at = None
            self._on_failure(connection.ended)
            self._closing.wait(self._backoff.next_delay(seconds_connected))

    def _exchange(self, connection: Connection) -> None:
        """Moves messages until the connection breaks, or until the link is closed and flushed."""
        while not connection.ended and not self._closing.is_set():
            self._send_queued(connection)
            connection.step(self._wakeup_reader, self._login.keepalive / 10)
        deadline = time.monotonic() + _FLUSH_SECONDS
        while not connection.ended and self._connected_at and time.monotonic() < deadline:
            self._send_queued(connection)
            if not connection.busy:
                return
            connection.step(self._wakeup_reader, 0.1)

    def _send_queued(self, connection: Connection) -> None:
        while not connection.busy and (message := self._outbox.take()):
            connection.send(message)

    def _on_event(self, event: Connected | Received) -> None:
        if isinstance(event, Received):
            self._backoff.note_message(event.payload)
            self._inbox.put(event, len(event.topic) + len(event.payload))
            return
        if self._last_failure:
            _log.info("connected to %s", self._login.address)
        self._outbox.clear()
        self._connected_at, self._has_connected, self._last_failure = time.monotonic(), True, None
        self._inbox.put(event)

    def _on_failure(self, failure: Disconnected) -> None:
        # TLS that worked before and fails now is more likely a captive portal than a wrong setting.
        curable = failure.fault == "connection" or (failure.fault == "tls" and self._has_connected)
        if not curable:
            advice = "`edgenavi doctor` with this broker says what to check"
            raise RefusedError(f"broker {self._login.address}: {failure.reason}; {advice}", failure)
        if failure != self._last_failure:
            reason, fixed_id = failure.reason, self._login.credentials.client_id
            if fixed_id and self._has_connected and reason == CLOSED:
                reason += f" (it does so if another program uses the client_id {fixed_id!r})"
            _log.warning("broker %s: %s; retrying", self._login.address, reason)
            self._inbox.put(failure)
        self._last_failure = failure


class BoundedQueue(Generic[T]):
    """A queue between two threads whose memory is bounded and whose writer never waits.

    When it is full, the oldest message is dropped. The protocol asks again for what it misses.
    """

    def __init__(self, capacity_bytes: int) -> None:
        self._room = capacity_bytes
        self._items: deque[tuple[T, int]] = deque()
        self._changed = threading.Condition()  # It is reentrant, so a signal handler may call `wake`.
        self._woken = False

    def put(self, item: T, size: int | None = None) -> bool:
        """Adds an item, and returns whether the queue was empty. An item with no size is never dropped."""
        cost = 0 if size is None else size + _ITEM_BYTES
        with self._changed:
            was_empty = not self._items
            self._items.append((item, cost))
            self._room -= cost
            while self._room < 0:
                oldest = next(index for index, (_, charged) in enumerate(self._items) if charged)
                self._room += self._items[oldest][1]
                del self._items[oldest]
            self._changed.notify()
        return was_empty

    def take(self, timeout: float | None = 0) -> T | None:
        """Returns the oldest item, or None after the timeout or a `wake`."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._woken, timeout)
            if not self._items:
                self._woken = False
                return None
            item, cost = self._items.popleft()
            self._room += cost
            return item

    def wake(self) -> None:
        with self._changed:
            self._woken = True
            self._changed.notify()

    def clear(self) -> None:
        with self._changed:
            self._room += sum(cost for _, cost in self._items)
            self._items.clear()


class Backoff:
    """The delays between attempts to connect, which double, and start over after a connection of use.

    A connection was of use if it lasted, or if it brought a message that the one before did not. A link that
    is cut every few chunks still advances its transfer, so it must not wait ever longer. A link that only
    receives the same messages again, because it is evicted or the same packet is refused, should.
    """

    def __init__(self, longest: float = _LONGEST_RETRY_SECONDS) -> None:
        self._rng, self._ceiling, self._longest = random.Random(), _FIRST_RETRY_SECONDS, longest
        self._received: set[int] = set()
        self._received_before: set[int] = set()

    def note_message(self, payload: bytes) -> None:
        if len(self._received) < _REMEMBERED_MESSAGES:
            self._received.add(hash(payload))

    def next_delay(self, seconds_connected: float) -> float:
        if seconds_connected > _STABLE_SECONDS or self._received - self._received_before:
            self._ceiling = _FIRST_RETRY_SECONDS
        self._received, self._received_before = set(), self._received or self._received_before
        delay = self._rng.uniform(self._ceiling / 2, self._ceiling)  # Robots must not retry together.
        self._ceiling = min(2 * self._ceiling, self._longest)
        return delay
