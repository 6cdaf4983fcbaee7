"""The actions that a robot's state machine asks its host to carry out, one at a time."""

from typing import NamedTuple

from shared.errors import EdgenaviError
from shared.protocol.messages import Invite, Message


class Send(NamedTuple):
    message: Message


class Recall(NamedTuple):
    """A request to look for this turn in the store.

    The host answers with `offer` or `finish` if the turn is there, and otherwise with `fetch` or `decline`.
    """

    invite: Invite


class TakeTurn(NamedTuple):
    """A request to train. When training ends, the host answers with `offer`, `finish` or `decline`."""

    invite: Invite
    download: bytes


class LogReceipt(NamedTuple):
    """A request to note in `sent.jsonl` that an update was acknowledged or refused."""

    run: str
    round: int
    refusal: str


class LogSilence(NamedTuple):
    """A request to warn that the coordinator is away. The host knows the time of day to put in it."""

    seconds: float  # since the coordinator was last heard, or else since the start


class Fail(NamedTuple):
    """A request to raise an error, because the robot cannot take part. The host answers with `leave`."""

    error: EdgenaviError


Action = Send | Recall | TakeTurn | LogReceipt | LogSilence | Fail
