"""Keeps a second coordinator off a fleet.

Coordinators talk on their account's echo topic. One that serves leaves its claim there, retained. The broker
keeps that claim even if its coordinator dies, so a newcomer yields only to a live answer to its own claim.
"""

import secrets
from collections.abc import Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shared.errors import BrokerError
from shared.protocol.messages import quoted

_ECHO_SECONDS = 2.0  # An ACL may drop the echo in silence.
_ANSWER_SECONDS = 3.0


class Claim(Struct, frozen=True, kw_only=True):
    """A coordinator's message that it serves the fleet, or is about to."""

    coordinator: str  # its host and folder
    process: str
    since: float  # seconds since 1970
    is_serving: bool = False
    answers: str = ""  # the process that is to yield

    @property
    def rank(self) -> tuple[bool, float, str]:
        """Of two coordinators, the one of lower rank stays. Clocks count only if both serve."""
        return not self.is_serving, self.since, self.process


class Claims:
    """One coordinator's side of the talk. `publish` takes a payload, and whether to retain it."""

    def __init__(self, coordinator: str, since: float, publish: Callable[[bytes, bool], None]) -> None:
        self._send = publish
        self._own = Claim(coordinator=coordinator, process=secrets.token_hex(8), since=since)
        self._serve_at: float | None = None  # None while there is nothing to wait for
        self._has_heard_another = False

    @property
    def is_serving(self) -> bool:
        return self._own.is_serving

    def connect(self, now: float) -> None:
        self._serve_at, self._has_heard_another = now + (0 if self._own.is_serving else _ECHO_SECONDS), False
        if not self._own.is_serving:
            self._publish(self._own)

    def disconnect(self) -> None:
        self._serve_at = None

    def receive(self, payload: bytes, now: float) -> None:
        try:
            other = msgspec.json.decode(payload, type=Claim)
        except (msgspec.DecodeError, UnicodeDecodeError):
            if not payload and self._own.is_serving:  # `doctor` uses the topic too, and clears it.
                self._publish(self._own, retain=True)
            return
        own = self._own
        if other.answers == own.process:
            raise BrokerError(
                f"another coordinator serves this fleet already, from {quoted(other.coordinator)}; "
                "stop that one, or give this run its own --fleet"
            )
        if other.process == own.process:
            if not own.is_serving and not self._has_heard_another:  # A retained claim would have come first.
                self._serve_at = now
        elif other.answers:
            return
        elif own.is_serving and own.rank < other.rank:
            self._publish(replace(own, answers=other.process))
            if other.is_serving:  # It has replaced our retained messages.
                self._serve_at = now
        elif own.is_serving:
            self._publish(own)
        elif other.is_serving and other.coordinator != own.coordinator:
            # A claim from our own folder would be a dead process's, since we hold the folder's lock.
            self._serve_at, self._has_heard_another = now + _ANSWER_SECONDS, True

    def tick(self, now: float) -> bool:
        """Returns whether to announce the run now, and serve it."""
        if self._serve_at is None or now < self._serve_at:
            return False
        self._own, self._serve_at = replace(self._own, is_serving=True), None
        self._publish(self._own, retain=True)
        return True

    def close(self) -> None:
        if self._own.is_serving:
            self._send(b"", True)

    def _publish(self, claim: Claim, *, retain: bool = False) -> None:
        self._send(msgspec.json.encode(claim), retain)
