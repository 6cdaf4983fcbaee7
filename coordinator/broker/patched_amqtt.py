"""amqtt's broker, changed where it is slow or lets through what an ACL forbids.

As it comes, amqtt 0.12 formats every payload into a debug line and starts a dozen tasks for each
message. It also drops a client's session before checking the newcomer's password, publishes wills
unchecked, sends retained messages to clients that never subscribed, and waits for ever on a silent one.
Its plugins cannot change any of that, so this file overrides private methods, and only a narrow range of
amqtt's versions is allowed. The reader and writer at the end add limits through amqtt's public adapters.

Sessions are always clean, and subscribers are served at QoS 0.
"""

import asyncio
import contextlib
import io
import logging
import secrets
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from amqtt.adapters import ReaderAdapter, WriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action, BrokerConfig, ListenerConfig, ListenerType
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.mqtt.publish import PublishPacket
from amqtt.session import Session

from coordinator.access.accounts import Roster

MAX_PACKET_BYTES = 2**20
_MAX_BACKLOG_BYTES = 64 * 2**20
_CONNECT_SECONDS = 30.0
_LISTENER = "default"
_RECHECK_SECONDS = 1.0

# amqtt warns of every client that goes away, and Python prints warnings that no handler takes.
logging.getLogger("amqtt").addHandler(logging.NullHandler())


class _Handler(BrokerProtocolHandler):
    """A client's handler that passes messages at QoS 0 straight to the broker, without amqtt's tasks."""

    publish_directly: Callable[[PublishPacket], Any]

    async def handle_publish(self, publish_packet: PublishPacket) -> None:
        await (super().handle_publish if publish_packet.qos else self.publish_directly)(publish_packet)


@dataclass(frozen=True)
class _Client:
    session: Session
    writer: WriterAdapter


class PatchedBroker(Broker):
    """A broker that holds clients to the roster's accounts. Without a roster, it allows everything."""

    def __init__(self, roster: Roster | None) -> None:
        listener = ListenerConfig(type=ListenerType.EXTERNAL)
        super().__init__(BrokerConfig(listeners={_LISTENER: listener}, plugins={}))
        self._roster = roster
        self._admitted: dict[tuple[str | None, str], _Client] = {}
        self._sockets: dict[asyncio.StreamWriter, Any] = {}  # each with the task that serves it

    async def serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._sockets[writer] = asyncio.current_task()
        # A client that sends rubbish is hung up on, whichever error that raises inside amqtt.
        with contextlib.suppress(Exception):
            # asyncio sets this itself only on sockets that it created.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            packets = _PacketReader(reader, hang_up=writer.transport.abort)
            await self.external_connected(packets, _PacketWriter(writer), _LISTENER)
        writer.transport.abort()
        del self._sockets[writer]

    async def shutdown(self) -> None:
        for writer in self._sockets:
            writer.transport.abort()
        await asyncio.gather(*self._sockets.values())
        await super().shutdown()

    async def _initialize_client_session(
        self, reader: ReaderAdapter, writer: WriterAdapter, remote_address: str, remote_port: int
    ) -> tuple[BrokerProtocolHandler, Session]:
        handler, session = await _Handler.init_from_connect(reader, writer, self.plugins_manager)
        cast(_Handler, handler).publish_directly = partial(self._publish, session)
        cast(_PacketReader, reader).silence_limit = 1.5 * session.keep_alive or None
        session.keep_alive, session.clean_session, session.parent = 0, True, 0
        # The suffix keeps amqtt from evicting a client with the same id before the password is checked.
        # `_client_message_loop` evicts it afterwards.
        session.client_id = f"{session.client_id}/{secrets.token_hex(8)}"
        return handler, session

    async def _handle_client_session(self, reader: Any, writer: Any, session: Session, *rest: Any) -> None:
        try:
            await super()._handle_client_session(reader, writer, session, *rest)
        finally:
            await self._cleanup_session(session.client_id or "")

    async def _client_message_loop(self, client_session: Session, handler: BrokerProtocolHandler) -> None:
        key = (client_session.username, str(client_session.client_id).rpartition("/")[0])
        earlier = self._admitted.get(key)
        self._admitted[key] = client = _Client(client_session, cast(WriterAdapter, handler.writer))
        if earlier:
            earlier.session.will_flag = False  # The client has reconnected, so it has not left.
            await earlier.writer.close()
        try:
            await super()._client_message_loop(client_session, handler)
        finally:
            if self._admitted.get(key) is client:
                del self._admitted[key]

    async def _session_monitor(self) -> None:
        """Disconnects clients whose account has been revoked or has a new password."""
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            for client in list(self._admitted.values()):
                if not self._admits(client.session):
                    await client.writer.close()

    def _admits(self, session: Session) -> bool:
        return self._roster is None or self._roster.admits(session.username, session.password)

    def _may_read(self, session: Session, topic: str) -> bool:
        return self._roster is None or self._roster.may_read(session.username, topic)

    def _may_write(self, session: Session, topic: str) -> bool:
        return self._roster is None or self._roster.may_write(session.username, topic)

    async def _authenticate(self, session: Session, _: ListenerConfig) -> bool:
        if session.will_flag and not self._may_write(session, session.will_topic or ""):
            session.will_flag = False
        return self._admits(session)

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        allows = self._may_write if action == Action.PUBLISH else self._may_read
        return allows(session, topic)

    async def add_subscription(self, subscription: tuple[str, int], session: Session) -> int:
        return await super().add_subscription((subscription[0], 0), session)

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        if any(subscriber is session for subscriber, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription((subscription[0], 0), session)

    async def _publish(self, session: Session, packet: PublishPacket) -> None:
        topic = packet.topic_name or ""
        if topic and "+" not in topic and "#" not in topic and self._may_write(session, topic):
            await self._broadcast_message(session, topic, packet.data)
            if packet.retain_flag:
                await self.retain_message(session, topic, packet.data, 0)

    async def _broadcast_message(
        self,
        session: Session | None,
        topic: str | None,
        data: bytes | bytearray | None,
        force_qos: int | None = None,
    ) -> None:
        topic = topic or ""
        packet = PublishPacket.build(topic, cast(bytes, data or b""), None, False, 0, False).to_bytes()
        for topic_filter, subscribers in self._subscriptions.items():
            if self._matches(topic, topic_filter):
                for subscriber, _ in subscribers:
                    handler = self._get_handler(subscriber)
                    if handler and handler.writer and self._may_read(subscriber, topic):
                        handler.writer.write(packet)


class _PacketReader(ReaderAdapter):
    """A reader that takes whole packets, and ends the stream at an oversized one or a long silence."""

    def __init__(self, stream: asyncio.StreamReader, hang_up: Callable[[], None]) -> None:
        self.silence_limit: float | None = _CONNECT_SECONDS
        self._stream, self._hang_up = stream, hang_up
        self._packet = io.BytesIO()
        self._ended = False

    async def read(self, n: int = -1) -> bytes:
        data = self._packet.read(n)
        if data or n == 0 or self._ended:
            return data
        # amqtt handles each packet in a task, and cancels those not yet started when the stream ends.
        await asyncio.sleep(0)
        try:
            self._packet = io.BytesIO(await self._next_packet())
        except (OSError, EOFError):
            self._ended = True
        return self._packet.read(n)

    def feed_eof(self) -> None:
        self._ended = True

    async def _next_packet(self) -> bytes:
        header = await self._read_exactly(2)
        while header[-1] & 0x80 and len(header) < 5:
            header += await self._read_exactly(1)
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(header[1:]))
        if length > MAX_PACKET_BYTES:
            raise EOFError
        return header + await self._read_exactly(length)

    async def _read_exactly(self, count: int) -> bytes:
        """Returns `count` bytes. The silence limit restarts with each piece, so that a slow link is kept."""
        pieces, loop = [], asyncio.get_running_loop()
        while count:
            # Python 3.10 has no `asyncio.timeout`, and its `wait_for` would start a task for each piece.
            timer = loop.call_later(self.silence_limit, self._hang_up) if self.silence_limit else None
            try:
                piece = await self._stream.read(count)
            finally:
                if timer:
                    timer.cancel()
            if not piece:
                raise EOFError
            pieces.append(piece)
            count -= len(piece)
        return b"".join(pieces)


class _PacketWriter(WriterAdapter):
    """A writer that never waits. A client that has stopped reading loses packets, and delays no other."""

    def __init__(self, stream: asyncio.StreamWriter) -> None:
        self._stream = stream

    def write(self, data: bytes) -> None:
        transport = self._stream.transport
        if not transport.is_closing() and transport.get_write_buffer_size() < _MAX_BACKLOG_BYTES:
            transport.write(data)

    async def drain(self) -> None:
        pass

    def get_peer_info(self) -> tuple[str, int]:
        host, port, *_ = self._stream.get_extra_info("peername") or ("", 0)
        return host, port

    def get_ssl_info(self) -> ssl.SSLObject | None:
        return None

    async def close(self) -> None:
        self._stream.transport.abort()
