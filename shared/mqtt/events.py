"""The events that a link reports to its owner, and the error that ends it."""

from dataclasses import dataclass, field
from typing import Literal

from shared.errors import BrokerError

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


Event = Connected | Disconnected | Received


class RefusedError(BrokerError):
    """A failure that retrying cannot cure: a refused password, subscription or certificate."""

    def __init__(self, message: str, failure: Disconnected | None = None) -> None:
        super().__init__(message)
        self.failure = failure or Disconnected(message)  # Unpickling passes only the message.
