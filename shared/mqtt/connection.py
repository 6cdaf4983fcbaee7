"""One connection to a broker, from CONNECT until it breaks. This is the only module that uses paho.

Every message is sent at QoS 0. A PUBACK would prove only that the broker saw a message, so our protocol
acknowledges from end to end instead. It also means that paho sends nothing again after a reconnection.
"""

import contextlib
import secrets
import selectors
import socket
import ssl
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, cast

from paho.mqtt.client import MQTT_LOG_ERR, Client, MQTTMessage, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from shared.errors import BrokerError
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials

Fault = Literal["connection", "tls", "password", "acl"]


@dataclass(frozen=True)
class Connected:
    """The broker has confirmed our subscriptions. Whatever was sent before may be lost."""


@dataclass(frozen=True)
class Disconnected:
    """The connection broke, or an attempt to make it failed."""

    reason: str = ""
    fault: Fault = "connection"
    is_certificate_rejected: bool = False  # One side rejected the other's, so the port does speak TLS.


@dataclass(frozen=True)
class Received:
    topic: str
    payload: bytes = field(repr=False)
    retained: bool = field(default=False, compare=False)  # The broker had kept it, so it may be of any age.


Event = Connected | Disconnected | Received


class RefusedError(BrokerError):
    """A failure that retrying cannot cure: a refused password, subscription or certificate."""

    def __init__(self, message: str, failure: Disconnected | None = None) -> None:
        super().__init__(message)
        self.failure = failure or Disconnected(message)  # Unpickling passes only the message.


CLOSED = "the connection closed"
_CONNECT_SECONDS = 15.0
_ECHO_SECONDS = 3.0
_BAD_PASSWORD, _NOT_AUTHORIZED, _KEEPALIVE_TIMEOUT = 0x86, 0x87, 0x8D  # MQTT's reason codes
_STRICT_VERIFY_CODES = range(80, 95)  # OpenSSL 3 reports these only under VERIFY_X509_STRICT.
# The TLS alerts with which a broker rejects a client's certificate, by OpenSSL's names for them.
_CERTIFICATE_ALERTS = {
    "SSLV3_ALERT_BAD_CERTIFICATE": "bad certificate",
    "SSLV3_ALERT_CERTIFICATE_EXPIRED": "certificate expired",
    "SSLV3_ALERT_CERTIFICATE_REVOKED": "certificate revoked",
    "SSLV3_ALERT_CERTIFICATE_UNKNOWN": "certificate unknown",
    "SSLV3_ALERT_UNSUPPORTED_CERTIFICATE": "unsupported certificate",
    "TLSV1_ALERT_ACCESS_DENIED": "access denied",
    "TLSV1_ALERT_DECRYPT_ERROR": "decrypt error",
    "TLSV1_ALERT_UNKNOWN_CA": "unknown ca",
    "TLSV13_ALERT_CERTIFICATE_REQUIRED": "certificate required",
}
# select() cannot watch descriptors above 1023, and epoll would cost one more descriptor for each link.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Outgoing(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


@dataclass(frozen=True)
class Login:
    """Everything that is needed to open a connection."""

    address: Address
    credentials: Credentials
    tls: ssl.SSLContext | None
    client_id: str
    subscriptions: Sequence[str]
    will: tuple[str, bytes] | None
    keepalive: int


class Connection:
    """A connection that one thread drives, by calling `open` and then `step` until `ended` is set."""

    def __init__(self, login: Login, report: Callable[[Connected | Received], None]) -> None:
        self.ended: Disconnected | None = None
        self._login = login
        self._report = report
        self._selector = _Selector()
        path = login.address.websocket_path
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            login.client_id,
            transport="websockets" if path else "tcp",
            reconnect_on_failure=False,
        )
        if path:
            client.ws_set_options(path)
        client.connect_timeout = _CONNECT_SECONDS
        client.username_pw_set(login.credentials.username, login.credentials.password)
        if login.tls:
            client.tls_set_context(login.tls)
        if login.will:
            client.will_set(*login.will)
        client.on_socket_open = self._on_socket_open
        client.on_log = self._on_log
        client.on_socket_close = self._on_socket_close
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect

    def open(self) -> None:
        address = self._login.address
        try:
            self._client.connect(address.host, address.port, self._login.keepalive)
        except ssl.SSLCertVerificationError as error:
            reason = f"its certificate is not trusted: {_why_untrusted(error)}"
            self._end(Disconnected(reason, "tls", is_certificate_rejected=True))
        except WebsocketConnectionError:
            self._end(Disconnected(f"it does not answer as a WebSocket at {address.websocket_path}"))
        except (ssl.SSLEOFError, ConnectionResetError):
            self._end(Disconnected("it hung up during the handshake"))
        except ssl.SSLError as error:
            self._end_on_alert(error)  # Over a WebSocket, the broker's alert arrives during `connect`.
            self._end(Disconnected(f"the TLS handshake failed: {error.reason}", "tls"))
        except OSError as error:
            self._end(Disconnected(error.strerror or str(error)))

    @property
    def busy(self) -> bool:
        """Whether the socket has yet to take the last message. paho's own queue has no bound."""
        return self._client.want_write()

    def send(self, message: Outgoing) -> None:
        self._client.publish(message.topic, message.payload, retain=message.retain)

    def step(self, wakeup: socket.socket, timeout: float) -> None:
        """Waits for the network or for a byte on `wakeup`, then reads, writes and sends keepalives."""
        stream = cast("socket.socket | None", self._client.socket())
        if stream is None:
            self._end(Disconnected(CLOSED))
            return
        decrypted = self._login.tls and cast(ssl.SSLSocket, stream).pending()
        if not self._selector.get_map():
            self._selector.register(stream, selectors.EVENT_READ)
            self._selector.register(wakeup, selectors.EVENT_READ)
        self._selector.modify(stream, selectors.EVENT_READ | (selectors.EVENT_WRITE if self.busy else 0))
        ready = {key.fileobj for key, _ in self._selector.select(0 if decrypted else timeout)}
        if wakeup in ready:
            wakeup.recv(4096)
        if decrypted or stream in ready:
            self._client.loop_read()
        if self.busy:
            self._client.loop_write()
        self._client.loop_misc()

    def close(self) -> None:
        self._client.disconnect()
        if stream := self._client.socket():
            stream.close()

    def _end(self, why: Disconnected) -> None:
        self.ended = self.ended or why

    def _on_socket_open(self, _client: Client, _data: None, stream: Any) -> None:
        # With Nagle's algorithm each small request would wait some 40 ms for a delayed ACK.
        # paho's WebSocket wrapper has no setsockopt, so the option is set through its descriptor.
        borrowed = socket.socket(fileno=stream.fileno())
        try:
            borrowed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        finally:
            borrowed.detach()

    def _on_log(self, _client: Client, _data: None, level: int, _text: str) -> None:
        # TLS 1.3 rejects a client's certificate after the handshake. paho catches that error and only
        # logs it, but it calls us from within its `except` block.
        if level == MQTT_LOG_ERR:
            self._end_on_alert(sys.exc_info()[1])

    def _on_socket_close(self, _client: Client, _data: None, stream: Any) -> None:
        # If the broker hung up before CONNECT was written, its alert is still unread.
        try:
            stream.recv(1)
        except OSError as error:
            self._end_on_alert(error)

    def _end_on_alert(self, error: BaseException | None) -> None:
        if isinstance(error, ssl.SSLError) and (alert := _CERTIFICATE_ALERTS.get(error.reason)):
            reason = f"it wants a client certificate that it trusts ({alert})"
            self._end(Disconnected(reason, "tls", is_certificate_rejected=True))

    def _on_connect(self, client: Client, _data: None, _flags: object, code: ReasonCode, _: object) -> None:
        client.on_log = client.on_socket_close = None
        if code.value in (_BAD_PASSWORD, _NOT_AUTHORIZED):
            username = self._login.credentials.username
            whom = f"the password of {username!r}, or that account" if username else "anonymous clients"
            self._end(Disconnected(f"it refuses {whom}", "password"))
        elif code.is_failure:
            self._end(Disconnected(f"it answers: {code}"))
        elif self._login.subscriptions:
            client.subscribe([(topic, 0) for topic in self._login.subscriptions])
        else:
            self._report(Connected())

    def _on_subscribe(self, _client: Client, _data: None, _id: int, codes: list[ReasonCode], _: Any) -> None:
        asked = zip(self._login.subscriptions, codes, strict=False)
        if denied := [topic for topic, code in asked if code.is_failure]:
            self._end(Disconnected(f"its ACL forbids reading {', '.join(denied)}", "acl"))
        else:
            self._report(Connected())

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        self._report(Received(message.topic, bytes(message.payload), bool(message.retain)))

    def _on_disconnect(self, _client: Client, _data: None, _flags: Any, code: ReasonCode, _: Any) -> None:
        silent = code.value == _KEEPALIVE_TIMEOUT
        self._end(Disconnected("it stopped answering" if silent else CLOSED))


def echo_returns(login: Login, topic: str, size: int) -> bool:
    """Returns whether a message of `size` bytes that we send to ourselves comes back.

    It has a connection of its own, since a broker may hang up on a message that is too large.
    """
    payload, deadline = secrets.token_bytes(16).ljust(size), time.monotonic() + _ECHO_SECONDS
    events: list[Connected | Received] = []
    connection = Connection(replace(login, subscriptions=[topic], will=None), events.append)
    wakeup, wakeup_writer = socket.socketpair()
    with wakeup, wakeup_writer, contextlib.closing(connection):
        connection.open()
        while not connection.ended and time.monotonic() < deadline:
            connection.step(wakeup, 0.1)
            while events:
                match events.pop(0):
                    case Connected():
                        connection.send(Outgoing(topic, payload))
                    case Received() as answer if answer.payload == payload:
                        return True
    return False


def _why_untrusted(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code not in _STRICT_VERIFY_CODES:
        return error.verify_message
    return (
        f"{error.verify_message}. Python 3.13 and later hold certificates to RFC 5280, which older ones let "
        "pass: issue the authority's and the broker's again, as docs/deployment.md shows"
    )
