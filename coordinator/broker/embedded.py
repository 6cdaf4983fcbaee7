"""Runs the broker on a thread of this process."""

import asyncio
import contextlib
import ipaddress
import logging
import os
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from functools import partial

from coordinator.access.accounts import Roster
from coordinator.broker.patched_amqtt import MAX_PACKET_BYTES, PatchedBroker
from shared.errors import BrokerError, InputError
from shared.mqtt.address import Address

_BACKLOG = 1024  # A whole fleet may connect at once.
_DRAIN_SECONDS = 0.1  # The last messages get this long to reach their subscribers.

_log = logging.getLogger(__name__)

_Listeners = Mapping[socket.socket, ssl.SSLContext | None]


@contextlib.contextmanager
def embedded_broker(
    host: str = "127.0.0.1",
    port: int = 0,
    *,
    roster: Roster | None = None,
    allow_anonymous: bool = False,
    tls: ssl.SSLContext | None = None,
) -> Iterator[Address]:
    """Yields the address at which this machine reaches the broker. Port 0 picks a free one.

    With `tls`, the address is a second, plain port on loopback with the same accounts, since the
    certificate need not name this machine as it sees itself.
    """
    with contextlib.ExitStack() as stack:
        public = stack.enter_context(_bind(host, port, loopback_only=roster is None and not allow_anonymous))
        local = stack.enter_context(_bind("127.0.0.1", 0, loopback_only=True)) if tls else public
        stack.enter_context(_running({local: None, public: tls}, roster))
        _log.info("broker listening on %s", Address(host, public.getsockname()[1], tls=bool(tls)))
        host, port = local.getsockname()[:2]
        yield Address({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)


def _bind(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if loopback_only and not ipaddress.ip_address(place[0]).is_loopback:
            raise InputError(
                f"anyone who can reach {host} could join or steer the run: "
                "enroll the robots with `edgenavi coordinator enroll`, or pass --allow-anonymous"
            )
        return socket.create_server(place, family=family, backlog=_BACKLOG)
    except (socket.gaierror, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
    except OSError as error:
        cause = os.strerror(error.errno or 0)  # The error's own text repeats the address.
    raise BrokerError(f"cannot listen on {host}:{port}: {cause}")


@contextlib.contextmanager
def _running(listeners: _Listeners, roster: Roster | None) -> Iterator[None]:
    started: Future[Callable[[], object]] = Future()
    thread = threading.Thread(
        target=asyncio.run, args=(_serve(listeners, roster, started),), name="broker", daemon=True
    )
    thread.start()
    stop = started.result()
    try:
        yield
    finally:
        stop()
        thread.join()


async def _serve(listeners: _Listeners, roster: Roster | None, started: Future[Callable[[], object]]) -> None:
    """Runs the broker until the function that it puts in `started` is called."""
    try:
        broker = PatchedBroker(roster)
        await broker.start()
        servers = [
            await asyncio.start_server(
                broker.serve_client, sock=listener, ssl=tls, backlog=_BACKLOG, limit=MAX_PACKET_BYTES
            )
            for listener, tls in listeners.items()
        ]
    except Exception as error:
        started.set_exception(error)
        return
    stop = asyncio.Event()
    started.set_result(partial(asyncio.get_running_loop().call_soon_threadsafe, stop.set))
    await stop.wait()
    for server in servers:
        server.close()
    await asyncio.sleep(_DRAIN_SECONDS)
    await broker.shutdown()
