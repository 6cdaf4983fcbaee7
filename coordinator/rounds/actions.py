"""What the state machine asks its host to do. Each is finished before the next starts."""

from typing import NamedTuple

from coordinator.records import Client, RoundRecord, Schedule, Verdict
from shared.protocol.messages import Chunk, Offer


class Publish(NamedTuple):
    client: str | None  # None for the announcement
    payload: bytes


class StoreClients(NamedTuple):
    clients: list[Client]
    is_serving: bool


class StoreCohort(NamedTuple):
    cohort: tuple[str, ...]
    lacks_quorum: bool
    verdicts: dict[str, Verdict]  # those that still stand
    clients: list[Client]


class StoreChunk(NamedTuple):
    client: str
    chunk: Chunk


class Inspect(NamedTuple):
    """Check the spooled update, make it durable, and answer with `inspected`."""

    client: str
    offer: Offer


class StoreVerdict(NamedTuple):
    client: str
    verdict: Verdict


class StoreStall(NamedTuple):
    reason: str  # why the key holders give no sum; empty once they do


class CloseRound(NamedTuple):
    """Aggregate and commit, and answer with `committed`."""

    offers: dict[str, Offer]
    record: RoundRecord  # but for what aggregation gives: `bounded` and `sha256`
    clients: list[Client]  # as they are once the round counts
    schedule: Schedule
    uploading: frozenset[str]  # whose late updates are still arriving
    responses: tuple[bytes, ...] = ()  # the key holders', in a secure run


Action = Publish | StoreClients | StoreCohort | StoreChunk | Inspect | StoreVerdict | StoreStall | CloseRound
