"""What a client's state machine asks its host to do. Each is finished before the next starts."""

from typing import NamedTuple

from shared.errors import EdgenaviError
from shared.protocol.messages import Invite, Message


class Send(NamedTuple):
    message: Message


class Recall(NamedTuple):
    """Answer with `offer` or `finish` if this turn is stored already, and else with `fetch` or `decline`."""

    invite: Invite


class TakeTurn(NamedTuple):
    """Answer, whenever training ends, with `offer`, `finish` or `decline`."""

    invite: Invite
    download: bytes


class LogReceipt(NamedTuple):
    run: str
    round: int
    refusal: str


class LogSilence(NamedTuple):
    seconds: float | None  # since the coordinator was last heard, or the start; None once it is heard again


class LogOtherProtocol(NamedTuple):
    advice: str  # which side to upgrade


class Fail(NamedTuple):
    """The client cannot take part. Answer with `leave`."""

    error: EdgenaviError


Action = Send | Recall | TakeTurn | LogReceipt | LogSilence | LogOtherProtocol | Fail
