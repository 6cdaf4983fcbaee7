"""A connection to the broker that heals itself, on a thread of its own.

The thread only moves messages between the socket and two bounded mailboxes, so its owner may train
for as long as it likes without missing a keepalive. Delivery is at most once, and some brokers reorder.
"""

import contextlib
import logging
import re
import secrets
import socket
import threading
import time
from collections.abc import Sequence

from typing_extensions import Self

from shared.errors import BrokerError
from shared.mqtt.address import Address
from shared.mqtt.backoff import Backoff
from shared.mqtt.connection import CLOSED, Connection, Login, Outgoing
from shared.mqtt.credentials import Credentials
from shared.mqtt.dots import dot_fault
from shared.mqtt.echo import echo
from shared.mqtt.events import Connected, Disconnected, Event, Received, RefusedError
from shared.mqtt.mailbox import Mailbox

__all__ = ["Connected", "Disconnected", "Event", "Link", "Received"]

MAILBOX_BYTES = 64 * 2**20
_FLUSH_SECONDS = 3.0

_log = logging.getLogger(__name__)


def _client_id(name: str) -> str:
    """Unguessable, as a connection evicts any other with its id. All brokers take 23 letters and digits."""
    return re.sub("[^A-Za-z0-9]", "", name)[:9] + secrets.token_hex(7)


class Link:
    """A context manager. The `will` is published when the link breaks, and also when it is closed.

    Before each connection, a `trial` message of that topic and size is sent, to see whether it comes back.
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
    ) -> None:
        tls = credentials.tls_context() if address.tls else None
        client_id = credentials.client_id or _client_id(name)
        self._login = Login(address, credentials, tls, client_id, subscriptions, will, keepalive)
        self._name, self._trial = name, trial
        self.passed_trial = False
        self._inbox: Mailbox[Event] = Mailbox(MAILBOX_BYTES)
        self._outbox: Mailbox[Outgoing] = Mailbox(MAILBOX_BYTES)
        self._closing, self._backoff = threading.Event(), Backoff()
        self._connected_at: float | None = None
        self._has_connected = False
        self._last_failure: Disconnected | None = None
        self._error: BrokerError | None = None
        self._thread = threading.Thread(target=self._run, name=f"link {name}", daemon=True)

    def __enter__(self) -> Self:
        self._doorbell, self._button = socket.socketpair()
        self._button.setblocking(False)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._login.will:
            self.publish(*self._login.will)
        # A thread that is still dialling has nothing to flush, and ends by itself.
        patience = 2 * _FLUSH_SECONDS if self._connected_at else 0.1
        self._closing.set()
        self._ring()
        self._thread.join(patience)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Never waits. The message is dropped while the link is down."""
        if self._connected_at and self._outbox.put(Outgoing(topic, payload, retain), len(payload)):
            self._ring()  # Otherwise the thread has yet to take an earlier one, and will find this too.

    def receive(self, timeout: float | None) -> Event | None:
        """The next event, or None after the timeout or a `wake`. Raises what retrying cannot cure."""
        event = self._inbox.take(0 if self._error else timeout)
        if event is None and self._error:
            raise self._error
        return event

    def wake(self) -> None:
        """Make the current or next `receive` that would wait return at once. Safe from any thread."""
        self._inbox.wake()

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # Full, so already ringing; or closed, as the thread has ended.
            self._button.send(b"!")

    def _run(self) -> None:
        try:
            self._keep_connected()
        except RefusedError as error:
            self._error = error
        except Exception as error:  # The owner would otherwise wait for ever on a dead thread.
            self._error = BrokerError(f"the link to {self._login.address} failed: {error!r}")
        finally:
            self._connected_at = None
            self._doorbell.close()
            self._button.close()
            self._inbox.wake()

    def _keep_connected(self) -> None:
        while not self._closing.is_set():
            if not self._has_connected and (fault := dot_fault(self._login, self._name)):
                raise RefusedError(f"broker {self._login.address}: {fault.reason}", fault)
            if self._trial:
                self.passed_trial = isinstance(echo(self._login, *self._trial), Received)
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
        """Move messages until the connection breaks, or until the link is closed and flushed."""
        while not connection.ended and not self._closing.is_set():
            self._send_queued(connection)
            connection.step(self._doorbell, self._login.keepalive / 10)
        deadline = time.monotonic() + _FLUSH_SECONDS
        while not connection.ended and self._connected_at and time.monotonic() < deadline:
            self._send_queued(connection)
            if not connection.busy:
                return
            connection.step(self._doorbell, 0.1)

    def _send_queued(self, connection: Connection) -> None:
        while not connection.busy and (message := self._outbox.take()):
            connection.send(message)

    def _on_event(self, event: Connected | Received) -> None:
        if isinstance(event, Received):
            self._backoff.hear(event.payload)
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
            advice = "`edgenavi doctor --broker URL` says what to check"
            raise RefusedError(f"broker {self._login.address}: {failure.reason}; {advice}", failure)
        if failure != self._last_failure:
            fixed_id = self._has_connected and self._login.credentials.client_id
            hint = f" (it does so if another program uses the client_id {fixed_id!r})"
            is_evicted = fixed_id and failure.reason == CLOSED
            _log.warning(
                "broker %s: %s%s; retrying", self._login.address, failure.reason, hint if is_evicted else ""
            )
            self._inbox.put(failure)
        self._last_failure = failure
