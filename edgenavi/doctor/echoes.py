"""Waiting for a broker's answers, among them our own messages."""

import secrets
import time
from collections.abc import Iterator

from shared.mqtt.events import Connected, Disconnected, Event, Received, RefusedError
from shared.mqtt.link import Link

_GRACE_SECONDS = 2.0  # for a message that a later one overtook


def connect(link: Link, seconds: float) -> Disconnected | None:
    for event in _events(link, seconds):
        if not isinstance(event, Received):
            return None if isinstance(event, Connected) else event
    return Disconnected(f"no answer within {seconds:g} s")


def first_of(link: Link, payloads: list[bytes], seconds: float) -> bytes | None:
    """None if none arrives before the time is up or the connection breaks."""
    for event in _events(link, seconds):
        if isinstance(event, Disconnected):
            break
        if isinstance(event, Received) and event.payload in payloads:
            return event.payload
    return None


def comes_back(link: Link, echo: str, size: int, seconds: float) -> bool:
    """A small message follows it, so that a drop need not be waited out for as long as a slow link takes."""
    message, follower = secrets.token_bytes(size), secrets.token_bytes(16)
    link.publish(echo, message)
    link.publish(echo, follower)
    first = first_of(link, [message, follower], seconds)
    return message == (
        first_of(link, [message], min(seconds, _GRACE_SECONDS)) if first == follower else first
    )


def _events(link: Link, seconds: float) -> Iterator[Event]:
    deadline = time.monotonic() + seconds
    try:
        while (left := deadline - time.monotonic()) > 0:
            if event := link.receive(left):
                yield event
    except RefusedError as refusal:
        yield refusal.failure
