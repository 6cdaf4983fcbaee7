"""What the state machine asks its host to do. Each is finished before the next starts."""

from typing import NamedTuple

from coordinator.records import Verdict
from shared.protocol.messages import Announcement, Chunk, Message, Offer


class Send(NamedTuple):
    client: str
    message: Message


class Announce(NamedTuple):
    message: Announcement


class StoreCohort(NamedTuple):
    cohort: tuple[str, ...]
    lacks_quorum: bool
    verdicts: dict[str, Verdict]  # those that still stand


class StoreChunk(NamedTuple):
    client: str
    chunk: Chunk


class Inspect(NamedTuple):
    """Check the spooled update, make it durable, and answer with `Rounds.settle`."""

    client: str
    offer: Offer


class StoreVerdict(NamedTuple):
    client: str
    verdict: Verdict


class CloseRound(NamedTuple):
    """Aggregate and commit, and answer with `Rounds.advance`."""

    verdicts: dict[str, Verdict]
    seconds: float


Action = Send | Announce | StoreCohort | StoreChunk | Inspect | StoreVerdict | CloseRound
