"""Serves the console on one address."""

import logging
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

from flask import Flask
from waitress.server import create_server

from edgenavi.console.app import MAX_UPLOAD_BYTES
from shared.errors import InputError

MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Listening:
    host: str
    port: int  # 0 for any that is free
    token: str

    @classmethod
    def at(cls, host: str, port: int, token: str | None) -> "Listening":
        """Returns where to listen. A token is made up if none is given."""
        if token is not None and len(token) < MIN_TOKEN_LENGTH:
            raise InputError(f"a token has at least {MIN_TOKEN_LENGTH} characters, or it could be guessed")
        return cls(host, port, token or secrets.token_urlsafe(24))


@contextmanager
def serving(app: Flask, at: Listening) -> Iterator[str]:
    """Yields the address to open. The threads that serve end with the process."""
    is_ipv6 = ":" in at.host
    try:
        listener = socket.create_server(
            (at.host, at.port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise InputError(
            f"cannot listen on {at.host}, port {at.port}: {error.strerror}; choose another --host or --port"
        ) from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a page loads its modules.
    # Enough threads that cancelling a vehicle's job never waits behind slow edits.
    server = create_server(app, sockets=[listener], threads=16, max_request_body_size=MAX_UPLOAD_BYTES)
    threading.Thread(target=server.run, name="console", daemon=True).start()
    host = (
        socket.gethostname() if at.host in ("", "0.0.0.0", "::") else f"[{at.host}]" if is_ipv6 else at.host
    )
    try:
        yield f"http://{host}:{listener.getsockname()[1]}/?token={quote(at.token)}"
    finally:
        server.task_dispatcher.shutdown(timeout=30)  # lets an edit that has begun write all its files
