"""Runs the broker on a thread of this process."""

import asyncio
import contextlib
import ipaddress
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future

from coordinator.broker.gate import Gate
from coordinator.broker.relay import Relay
from coordinator.broker.streams import MAX_PACKET_BYTES
from shared.errors import BrokerError, InputError
from shared.mqtt.address import Address

_BACKLOG = 1024  # A whole fleet may dial at once.

# amqtt warns of every client that goes away, and Python prints warnings that no handler takes.
logging.getLogger("amqtt").addHandler(logging.NullHandler())
logging.getLogger("transitions").addHandler(logging.NullHandler())


@contextlib.contextmanager
def embedded_broker(
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    gate: Gate | None = None,
    allow_anonymous: bool = False,
) -> Iterator[Address]:
    """Yields the address at which this machine reaches the broker. Port 0 picks a free one."""
    with _bind(host, port, loopback_only=gate is None and not allow_anonymous) as listener:
        started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        thread = threading.Thread(
            target=asyncio.run, args=(_serve(listener, gate or Gate(), started),), name="broker", daemon=True
        )
        thread.start()
        loop, stop = started.result()
        try:
            yield _own_address(listener)
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()


def _bind(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        if loopback_only and not ipaddress.ip_address(place[0]).is_loopback:
            raise InputError(
                f"anyone who can reach {host or 'this machine'} could join or steer the run: "
                "enroll the robots with `edgenavi coordinator enroll`, or pass --allow-anonymous"
            )
        return socket.create_server(place, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError, OverflowError) as error:
        raise BrokerError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from None


def _own_address(listener: socket.socket) -> Address:
    host, port, *_ = listener.getsockname()
    return Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)


async def _serve(
    listener: socket.socket, gate: Gate, started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]]
) -> None:
    stop, writers = asyncio.Event(), dict[asyncio.Task[None] | None, asyncio.StreamWriter]()

    async def on_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers[asyncio.current_task()] = writer
        try:
            # asyncio sets this itself only on sockets that it created.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await relay.serve_client(reader, writer)
        finally:
            del writers[asyncio.current_task()]

    try:
        relay = Relay(gate)
        await relay.start()
        server = await asyncio.start_server(
            on_client, sock=listener, backlog=_BACKLOG, limit=MAX_PACKET_BYTES
        )
    except Exception as error:
        started.set_exception(error)
        return
    started.set_result((asyncio.get_running_loop(), stop))
    await stop.wait()
    server.close()
    await asyncio.sleep(0.1)  # Lets the coordinator's last words through.
    for writer in writers.values():
        writer.transport.abort()
    await asyncio.gather(*filter(None, writers), return_exceptions=True)
    await relay.shutdown()
