"""One connection to a broker, from CONNECT until it breaks. The only module that knows paho.

All goes at QoS 0. A PUBACK would prove only that the broker saw a message, so the protocol
acknowledges end to end instead, and nothing is replayed behind its back after a reconnection.
"""

import selectors
import socket
import ssl
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from paho.mqtt.client import MQTT_LOG_ERR, Client, MQTTMessage, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials
from shared.mqtt.events import Connected, Disconnected, Received

CLOSED = "the connection closed"
_CONNECT_SECONDS = 15.0
_STRICT_VERIFY_CODES = range(80, 95)  # What OpenSSL 3 objects to only under VERIFY_X509_STRICT.
# select() cannot watch descriptors above 1023, and epoll would cost one more descriptor a link.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Outgoing(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


@dataclass(frozen=True)
class Login:
    """All that a connection is made from."""

    address: Address
    credentials: Credentials
    tls: ssl.SSLContext | None
    client_id: str
    subscriptions: Sequence[str]
    will: tuple[str, bytes] | None
    keepalive: int


class Connection:
    """Driven by one thread, which calls `open` and then `step` until `ended` says why it is over."""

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
            self._end(Disconnected(f"its certificate is not trusted: {_why_untrusted(error)}", "tls"))
        except WebsocketConnectionError:
            self._end(Disconnected(f"it does not answer as a WebSocket at {address.websocket_path}"))
        except (ssl.SSLEOFError, ConnectionResetError):
            self._end(Disconnected("it hung up during the handshake"))
        except ssl.SSLError as error:
            if "CERTIFICATE" in str(error.reason):  # A WebSocket's handshake reads the broker's verdict.
                self._end_on_alert(str(error))
            self._end(Disconnected(f"the TLS handshake failed: {error.reason}", "tls"))
        except OSError as error:
            self._end(Disconnected(error.strerror or str(error)))

    @property
    def busy(self) -> bool:
        """Whether the socket has yet to take the last message. paho's own queue has no bound."""
        return self._client.want_write()

    def send(self, message: Outgoing) -> None:
        self._client.publish(message.topic, message.payload, retain=message.retain)

    def step(self, doorbell: socket.socket, timeout: float) -> None:
        """Wait for the network or the doorbell, then read, write and keep the connection alive."""
        stream = cast("socket.socket | None", self._client.socket())
        if stream is None:
            self._end(Disconnected(CLOSED))
            return
        decrypted = self._login.tls and cast(ssl.SSLSocket, stream).pending()
        if not self._selector.get_map():
            self._selector.register(stream, selectors.EVENT_READ)
            self._selector.register(doorbell, selectors.EVENT_READ)
        self._selector.modify(stream, selectors.EVENT_READ | (selectors.EVENT_WRITE if self.busy else 0))
        ready = {key.fileobj for key, _ in self._selector.select(0 if decrypted else timeout)}
        if doorbell in ready:
            doorbell.recv(4096)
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
        # paho's WebSocket wrapper has no setsockopt, so this goes by the descriptor.
        borrowed = socket.socket(fileno=stream.fileno())
        try:
            borrowed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        finally:
            borrowed.detach()

    def _on_log(self, _client: Client, _data: None, level: int, text: str) -> None:
        # TLS 1.3 rejects a client's certificate after the handshake, and paho only logs that.
        if level == MQTT_LOG_ERR:
            self._end_on_alert(text)

    def _on_socket_close(self, _client: Client, _data: None, stream: Any) -> None:
        # If the broker hung up before CONNECT was written, its alert is still unread.
        try:
            stream.recv(1)
        except OSError as error:
            self._end_on_alert(str(error))

    def _end_on_alert(self, error: str) -> None:
        if alert := error.partition(" alert ")[2].partition("(")[0].strip():
            self._end(Disconnected(f"it wants a client certificate that it trusts ({alert})", "tls"))

    def _on_connect(self, client: Client, _data: None, _flags: object, code: ReasonCode, _: object) -> None:
        client.on_log = client.on_socket_close = None
        if code in ("Bad user name or password", "Not authorized"):
            username = self._login.credentials.username
            whom = f"the password of {username!r}, or that account" if username else "anonymous clients"
            self._end(Disconnected(f"it refuses {whom}", "password"))
        elif code.is_failure:
            self._end(Disconnected(f"it answers: {code}"))
        elif self._login.subscriptions:
            client.subscribe([(topic, 0) for topic in self._login.subscriptions])
        else:
            self._report(Connected())

    def _on_subscribe(
        self, _client: Client, _data: None, _id: int, codes: list[ReasonCode], _: object
    ) -> None:
        asked = zip(self._login.subscriptions, codes, strict=False)
        if denied := [topic for topic, code in asked if code.is_failure]:
            self._end(Disconnected(f"its ACL forbids reading {', '.join(denied)}", "acl"))
        else:
            self._report(Connected())

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        self._report(Received(message.topic, bytes(message.payload)))

    def _on_disconnect(
        self, _client: Client, _data: None, _flags: object, code: ReasonCode, _: object
    ) -> None:
        silent = code == "Keep alive timeout"
        self._end(Disconnected("it stopped answering" if silent else CLOSED))


def _why_untrusted(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code not in _STRICT_VERIFY_CODES:
        return error.verify_message
    return (
        f"{error.verify_message}. Python 3.13 and later hold certificates to RFC 5280, which older ones let "
        "pass: issue the authority's and the broker's again, as docs/deployment.md shows"
    )
