"""Hosts the state machine: gives it messages, and carries out its actions on the run folder and a link."""

import logging
import time
from collections.abc import Callable

from msgspec.structs import replace

from coordinator.records import Client, RoundRecord
from coordinator.rounds.actions import (
    Action,
    Announce,
    CloseRound,
    Inspect,
    Send,
    StoreChunk,
    StoreCohort,
    StoreVerdict,
)
from coordinator.rounds.answers import Answers
from coordinator.rounds.attendance import Attendance
from coordinator.rounds.machine import Rounds
from coordinator.store.ledger import Aggregate, Ledger
from shared.protocol.framing import MalformedError
from shared.protocol.messages import Chunk, Message, encode_message, parse_from_client
from shared.protocol.transfer import describe, offset_of

GRACE_SECONDS = 35.0  # A little over the longest pause between a client's attempts to connect.
_CHORES_SECONDS = 0.25
_STATUS_SECONDS = 1.0

_log = logging.getLogger(__name__)


class Service:
    """`publish` takes a client's name, or None for the announcement. `on_round` gets the new snapshot."""

    def __init__(
        self,
        ledger: Ledger,
        publish: Callable[[str | None, bytes], None],
        *,
        clock: Callable[[], float],
        is_revoked: Callable[[str], bool],
        on_round: Callable[[RoundRecord, bytes], None],
    ) -> None:
        self._ledger, self._publish, self._clock = ledger, publish, clock
        self._is_revoked, self._on_round = is_revoked, on_round
        progress = ledger.database.progress()
        grace = min(GRACE_SECONDS, progress.settings.federation.deadline_seconds)
        self._attendance = Attendance(ledger.database.clients(), grace)
        snapshot, verdicts = ledger.models.snapshot(progress), ledger.recover_verdicts()
        self.rounds = Rounds(progress, snapshot, verdicts, self._attendance, clock())
        self._answers = Answers(self.rounds, ledger.max_update_bytes)
        self._bytes_in_closed_rounds = ledger.database.bytes_in_rounds()
        self._chores_at = self._status_at = 0.0
        self._encoded_chunks: dict[tuple[int, int], bytes] = {}
        self._run_actions()

    def connect(self) -> None:
        self.rounds.connect(self._clock())
        self._run_actions()

    def disconnect(self) -> None:
        self.rounds.disconnect()

    def receive(self, client: str, payload: bytes) -> None:
        if not self._attendance.has_room_for(client):
            return
        known = self._attendance.edit(client)
        known.bytes_up, known.seen_at = known.bytes_up + len(payload), time.time()
        try:
            message = parse_from_client(payload)
        except MalformedError as error:
            _note_malformed(known, error)
            return
        if self._is_revoked(client):
            self._answers.dismiss(client, message)
        else:
            self._answers.receive(client, message, self._clock())
        self._run_actions()

    def tick(self) -> None:
        now = self._clock()
        if now >= self._chores_at:
            self._chores_at = now + _CHORES_SECONDS
            self.rounds.steer(self._ledger.database.progress())
        if now >= self._status_at:
            self._status_at = now + _STATUS_SECONDS
            self._drop_revoked()
            self._ledger.store_clients(self._attendance.take_changed(), time.time())
        self._run_actions()
        self.rounds.tick(now)
        self._run_actions()

    def close(self) -> None:
        self._ledger.store_clients(self._attendance.take_changed(), served_at=0.0)

    def _drop_revoked(self) -> bool:
        """Whether there was anybody."""
        members = [*self.rounds.open.awaited, *self.rounds.open.delivered] if self.rounds.open else []
        active = {*self._attendance.present, *self._attendance.expected, *members}
        revoked = sorted(filter(self._is_revoked, active))
        for client in revoked:
            self.rounds.revoke(client)
        return bool(revoked)

    def _run_actions(self) -> None:
        while self.rounds.actions:
            self._run(self.rounds.actions.popleft())

    def _run(self, action: Action) -> None:
        match action:
            case Send(client, message):
                payload = self._encode(message)
                self._attendance.edit(client).bytes_down += len(payload)
                self._publish(client, payload)
            case Announce(message):
                self._publish(None, encode_message(message))
            case StoreCohort(cohort, lacks_quorum, verdicts):
                self._ledger.store_cohort(cohort, lacks_quorum, verdicts, self._attendance.take_changed())
            case StoreChunk(client, chunk):
                self._ledger.spool.write(client, offset_of(chunk), chunk.data)
            case Inspect(client, offer):
                self.rounds.settle(client, self._ledger.inspect(client, offer))
            case StoreVerdict(client, verdict):
                self._ledger.store_verdict(client, verdict)
            case CloseRound():
                self._close_round(action)

    def _encode(self, message: Message) -> bytes:
        if not isinstance(message, Chunk):
            return encode_message(message)
        key = message.round, message.index  # The whole cohort gets the same chunks.
        if key not in self._encoded_chunks:
            self._encoded_chunks[key] = encode_message(message)
        return self._encoded_chunks[key]

    def _close_round(self, due: CloseRound) -> None:
        if self._drop_revoked():
            return  # The next tick judges the quorum again.
        self._encoded_chunks.clear()
        offers = {client: verdict.offer for client, verdict in due.verdicts.items() if verdict.offer}
        aggregate = self._ledger.aggregate(self.rounds.progress, offers)
        record = self._record(due, aggregate)
        included = [
            replace(known, included=known.included + 1, included_round=record.round)
            for known in map(self._attendance.edit, offers)
        ]
        changed = [*self._attendance.take_changed(), *included]
        if (progress := self._ledger.commit_round(record, aggregate.snapshot, changed)) is None:
            self.rounds.steer(self._ledger.database.progress())
            return
        self._attendance.clients.update({known.name: known for known in included})
        up, down = self._bytes_in_closed_rounds
        self._bytes_in_closed_rounds = up + record.bytes_up, down + record.bytes_down
        _log_round(record, progress.settings.federation.rounds)
        self.rounds.advance(progress, aggregate.snapshot)
        self._on_round(record, aggregate.snapshot)

    def _record(self, due: CloseRound, aggregate: Aggregate) -> RoundRecord:
        progress, clients = self.rounds.progress, self._attendance.clients.values()
        verdicts = sorted(due.verdicts.items())
        up, down = self._bytes_in_closed_rounds
        return RoundRecord(
            round=progress.current_round,
            cohort=progress.cohort,
            included=tuple(client for client, verdict in verdicts if verdict.offer),
            refused={client: verdict.refusal for client, verdict in verdicts if not verdict.offer},
            bounded=aggregate.bounded,
            missing=tuple(client for client in progress.cohort if client not in due.verdicts),
            bytes_up=sum(client.bytes_up for client in clients) - up,
            bytes_down=sum(client.bytes_down for client in clients) - down,
            seconds=round(due.seconds, 3),
            sha256=describe(aggregate.snapshot).sha256,
        )


def _note_malformed(client: Client, error: MalformedError) -> None:
    reason = f"a message of its was refused: {error}"
    if client.reason != reason:  # A repeat would only flood the log.
        _log.warning("%r: %s", client.name, reason)
    client.reason = reason


def _log_round(record: RoundRecord, rounds: int) -> None:
    for client, note in record.bounded.items():
        _log.warning("round %d: the update of %r was bounded: %s", record.round, client, note)
    sizes = len(record.included), len(record.cohort)
    _log.info(
        "round %d of %d closed with %d of %d updates in %.1f s", record.round, rounds, *sizes, record.seconds
    )
