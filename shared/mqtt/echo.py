"""Sends a message to ourselves, on a connection of its own, since a broker may hang up over it."""

import contextlib
import secrets
import socket
import time
from dataclasses import replace

from shared.mqtt.connection import Connection, Login, Outgoing
from shared.mqtt.events import Connected, Disconnected, Received

_ANSWER_SECONDS = 3.0


def echo(login: Login, topic: str, size: int = 0) -> Received | Disconnected | None:
    """The answer, why the connection ended, or None if nothing came in time."""
    payload, deadline = secrets.token_bytes(16).ljust(size), time.monotonic() + _ANSWER_SECONDS
    events: list[Connected | Received] = []
    connection = Connection(replace(login, subscriptions=[topic], will=None), events.append)
    doorbell, button = socket.socketpair()
    with doorbell, button, contextlib.closing(connection):
        connection.open()
        while not connection.ended and time.monotonic() < deadline:
            connection.step(doorbell, 0.1)
            while events:
                match events.pop(0):
                    case Connected():
                        connection.send(Outgoing(topic, payload))
                    case Received() as answer if answer.payload == payload:
                        return answer
        return connection.ended
