"""Hosts the state machine: gives it events, and carries out its actions on the run folder and a link."""

import logging
import time
from collections.abc import Callable, Set

from msgspec.structs import replace

from coordinator.aggregation.aggregator import Aggregator
from coordinator.records import Heartbeat, RoundRecord
from coordinator.rounds.actions import (
    Action,
    CloseRound,
    Inspect,
    Publish,
    StoreChunk,
    StoreClients,
    StoreCohort,
    StoreStall,
    StoreVerdict,
)
from coordinator.rounds.machine import Machine
from coordinator.secure.sums import MaskedAggregator
from coordinator.store.run_store import RunStore
from shared.protocol.transfer.chunks import describe
from shared.settings.schedule import name_round
from shared.settings.schema import Settings

_STEERING_SECONDS = 0.25
_REVOCATION_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Service:
    """`publish` takes a client's name, or None for the announcement. `on_round` gets the new snapshot."""

    def __init__(
        self,
        store: RunStore,
        publish: Callable[[str | None, bytes], None],
        *,
        clock: Callable[[], float],
        revoked: Callable[[], Set[str]],
        on_round: Callable[[RoundRecord, bytes], None],
    ) -> None:
        self._store, self._publish, self._clock = store, publish, clock
        self._revoked, self._on_round = revoked, on_round
        self._steer_at = self._revoke_at = 0.0
        self._broker_lost_at: float | None = time.time()
        self._may_join = False
        self._recover()

    def connect(self, may_join: bool = False) -> None:
        """`may_join` says that the broker takes joined chunks."""
        self._broker_lost_at, self._may_join = None, may_join
        self.machine.connect(self._clock(), may_join=may_join)
        self._run_actions()

    def disconnect(self) -> None:
        self._broker_lost_at = self._broker_lost_at or time.time()
        self.machine.disconnect()

    def receive(self, client: str, payload: bytes) -> None:
        now, is_revoked = self._clock(), client in self._revoked()
        self.machine.receive(client, payload, now, seen_at=time.time(), is_revoked=is_revoked)
        self._run_actions()

    def tick(self) -> None:
        now = self._clock()
        if now >= self._steer_at:
            self._steer_at = now + _STEERING_SECONDS
            self._steer()
        if now >= self._revoke_at:
            self._revoke_at = now + _REVOCATION_SECONDS
            self._revoke()
        self._run_actions()
        self.machine.tick(now)
        self._run_actions()

    def close(self) -> None:
        self.machine.close()
        self._run_actions()

    def _recover(self) -> None:
        stored = self._store.recover()
        is_secure = bool(stored.progress.settings.privacy.keyholders)
        self._aggregator = (MaskedAggregator if is_secure else Aggregator)(self._store, stored.progress)
        self.machine = Machine(stored, self._aggregator.max_update_bytes, self._clock())
        self._run_actions()

    def _steer(self) -> None:
        if (restored := self._store.database.rollback()) is None:
            self.machine.steer(self._store.database.progress())
            return
        self.close()
        self._store.roll_back(restored)
        _log.warning("the model of round %d is brought back", restored)
        self._recover()
        if self._broker_lost_at is None:
            self.connect(self._may_join)

    def _revoke(self) -> bool:
        """Whether there was anybody."""
        revoked = self.machine.yet_to_revoke(self._revoked())
        for client in revoked:
            self.machine.revoke(client)
        return bool(revoked)

    def _run_actions(self) -> None:
        while action := self.machine.next_action():
            self._run(action)

    def _run(self, action: Action) -> None:
        match action:
            case Publish(client, payload):
                self._publish(client, payload)
            case StoreClients(clients, is_serving):
                heartbeat = Heartbeat(time.monotonic(), self._broker_lost_at)
                self._store.store_clients(clients, heartbeat if is_serving else None)
            case StoreCohort():
                self._store.store_cohort(*action)
            case StoreChunk(client, chunk):
                self._store.spool.write(client, chunk.offset, chunk.data)
            case Inspect(client, offer):
                self.machine.inspected(client, self._aggregator.inspect(client, offer))
            case StoreVerdict(client, verdict):
                self._store.store_verdict(client, verdict)
            case StoreStall(reason):
                self._store.store_stall(reason)
            case CloseRound():
                self._close_round(action)

    def _close_round(self, due: CloseRound) -> None:
        if self._revoke():
            return  # The next tick judges the quorum again.
        if isinstance(self._aggregator, MaskedAggregator):
            snapshot, notes = self._aggregator.unmask(self.machine.progress, due.offers, due.responses)
        else:
            snapshot, notes = self._aggregator.aggregate(self.machine.progress, due.offers, due.record.late)
        model = describe(snapshot)
        record = replace(due.record, bounded=notes, sha256=model.sha256)
        if (progress := self._store.commit_round(record, model, due.clients, due.schedule)) is None:
            self.machine.steer(self._store.database.progress())
            return
        self._store.spool.clear(keep=due.uploading)
        _log_round(record, progress.settings)
        self.machine.committed(due, progress, snapshot)
        self._on_round(record, snapshot)


def _log_round(record: RoundRecord, settings: Settings) -> None:
    for client, note in record.bounded.items():
        _log.warning("round %d: the update of %r was bounded: %s", record.round, client, note)
    sizes = len(record.included), len(record.cohort)
    name = name_round(settings, record.round)
    _log.info("%s closed with %d of %d updates in %.1f s", name, *sizes, record.seconds)
