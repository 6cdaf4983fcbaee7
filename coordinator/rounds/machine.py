"""The coordinator's state machine: the life of a round. `answers` holds what it says to each client.

    between rounds --enough clients--> open --all settled, or the deadline--> due
    due --quorum--> aggregate, and be between rounds again; or done
    due --no quorum--> the model stays; the cohort is drawn again, keeping the updates that came

While the run is paused or the broker is away, no round opens or closes and the deadline stands still.
"""

import logging
from collections import deque
from typing import Any

from msgspec.structs import replace

from coordinator.records import Progress, Verdict
from coordinator.rounds.actions import Action, Announce, CloseRound, Send, StoreCohort, StoreVerdict
from coordinator.rounds.attendance import Attendance
from coordinator.rounds.cohort import OpenRound, draw
from coordinator.rounds.traffic import Calls, Uploads
from shared.protocol.messages import Announcement, Message, Poll, Receipt, Want

_SWEEP_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Rounds:
    def __init__(
        self,
        progress: Progress,
        snapshot: bytes,
        verdicts: dict[str, Verdict],
        attendance: Attendance,
        now: float,
    ) -> None:
        self.actions: deque[Action] = deque()
        self.progress, self.snapshot, self.attendance = progress, snapshot, attendance
        self.calls, self.uploads = Calls(), Uploads()
        self.open: OpenRound | None = None
        self._limits = progress.settings.federation
        self._is_online = False
        self._ready_since: float | None = None
        self._ticked_at = self._sweep_at = now
        if progress.cohort:
            seconds = self._limits.deadline_seconds
            self.open = OpenRound(progress.closed + 1, progress.cohort, verdicts, now, seconds)
        if progress.is_done:
            self._abandon()

    @property
    def is_deserted(self) -> bool:
        return self._is_online and not self.attendance.present and not self.attendance.expected

    def owes_turn(self, client: str) -> bool:
        return self.progress.is_done or (self.open is not None and client in self.open.awaited)

    def connect(self, now: float) -> None:
        self._pass_time(now)
        self._is_online, self._ready_since, self._sweep_at = True, None, now + _SWEEP_SECONDS
        self.attendance.expect_all(now)
        self._announce()

    def disconnect(self) -> None:
        self._is_online = False

    def tick(self, now: float) -> None:
        """To be called after each batch of messages, and a few times a second."""
        self._pass_time(now)
        if not self._is_online:
            return
        if now >= self._sweep_at:
            self._sweep(now)
        if self.progress.state == "running":
            if not self.open:
                self._try_to_open(now)
            elif self.open.is_due(now) and self.open.has_quorum(self._limits.quorum):
                self.actions.append(CloseRound(self.open.verdicts, now - self.open.opened_at))
                return
            elif self.open.is_due(now):
                self._try_again(self.open, now)
        self._call_clients(now)
        for client, offer, indices in self.uploads.wants(now):
            self.send(client, Want, sha256=offer.update.sha256, indices=indices)

    def settle(self, client: str, verdict: Verdict) -> None:
        """The receipt follows the write, so an acknowledged update is never lost."""
        assert self.open
        self.open.settle(client, verdict)
        self.uploads.drop(client)
        self.calls.release(client)
        self.note(client, verdict.refusal)
        self.actions.append(StoreVerdict(client, verdict))
        if client in self.attendance.present:
            self.send(client, Receipt, ticket=self.attendance.tickets[client], refusal=verdict.refusal)

    def revoke(self, client: str) -> None:
        """Even an update that the client has delivered is left out."""
        self.attendance.depart(client, "revoked")
        if self.open and (client in self.open.awaited or client in self.open.delivered):
            self.settle(client, Verdict(refusal="its access was revoked"))

    def advance(self, progress: Progress, snapshot: bytes) -> None:
        """The open round is committed."""
        assert self.open
        self._note_missing(self.open)
        self.open, self._ready_since, self.uploads, self.snapshot = None, None, Uploads(), snapshot
        self.steer(progress)

    def steer(self, progress: Progress) -> None:
        """Follow the stored progress, which the operator may have paused, resumed, stopped or extended."""
        before, self.progress = self.progress, progress
        if progress.state == before.state:
            return
        _log.info("the run is %s", progress.state)
        if progress.is_done:
            self._abandon()
            self.calls.enqueue(*self.attendance.present)
        self._announce()

    def note(self, client: str, reason: str) -> None:
        """Record why the client's turn does not count or, with no reason, that it does."""
        if reason:
            _log.warning("round %d: %r is left out: %s", self.progress.closed + 1, client, reason)
        self.attendance.edit(client).reason = reason

    def send(self, client: str, kind: type[Message], **fields: Any) -> None:
        message = kind(run=self.progress.run, round=self.progress.current_round, **fields)
        self.actions.append(Send(client, message))

    def _pass_time(self, now: float) -> None:
        if self.open and (self.progress.paused or not self._is_online):
            self.open.deadline += now - self._ticked_at
        self._ticked_at = now

    def _try_to_open(self, now: float) -> None:
        present, expected = self.attendance.present, self.attendance.expected
        if len(present) < self._limits.min_clients:
            self._ready_since = None
            return
        if self._ready_since is None:
            self._ready_since = now
        # A restart must not change the draw, so wait a while for anyone who would be in it.
        is_patient = now < self._ready_since + self.attendance.grace_seconds
        settings, number = self.progress.settings, self.progress.current_round
        cohort = draw(settings, number, [*present, *expected] if is_patient else present)
        if all(client in present for client in cohort):
            self.open = OpenRound(number, cohort, {}, now, self._limits.deadline_seconds)
            self._store_cohort()
            self.calls.enqueue(*cohort)

    def _try_again(self, due: OpenRound, now: float) -> None:
        if due.redraw_at is None:
            delivered, size = len(due.delivered), len(due.cohort)
            _log.warning("round %d has no quorum: %d of %d delivered", due.number, delivered, size)
            due.miss_quorum(now)
            self._note_missing(due)
            self._store_cohort(lacks_quorum=True)
        elif now >= due.redraw_at and len(self.attendance.present) >= self._limits.min_clients:
            stragglers = due.awaited
            due.redraw(self.progress.settings, self.attendance.present, now)
            for client in stragglers - due.awaited:
                self.uploads.drop(client)
            self._store_cohort(lacks_quorum=True)
            self.calls.enqueue(*sorted(due.awaited))

    def _abandon(self) -> None:
        if self.open:
            for client in self.open.delivered:
                self.note(client, "the run was stopped before the round closed")
            self.open, self._ready_since, self.uploads = None, None, Uploads()
            self._store_cohort()

    def _store_cohort(self, *, lacks_quorum: bool = False) -> None:
        cohort = tuple(sorted(self.open.cohort)) if self.open else ()
        self.progress = replace(self.progress, cohort=cohort, lacks_quorum=lacks_quorum)
        self.actions.append(StoreCohort(cohort, lacks_quorum, dict(self.open.verdicts) if self.open else {}))

    def _note_missing(self, due: OpenRound) -> None:
        for client in sorted(due.awaited):
            known = self.attendance.clients[client]
            if known.activity != "left" or not known.reason:  # It may have said why it left.
                self.note(client, f"it missed the deadline of round {due.number} ({known.activity})")

    def _sweep(self, now: float) -> None:
        self._sweep_at = now + _SWEEP_SECONDS
        self.attendance.expire(now)
        for client in self.attendance.expected:
            self.send(client, Poll)

    def _call_clients(self, now: float) -> None:
        for lapsed in self.calls.take_lapsed(now):
            if self.attendance.clients[lapsed].activity == "idle":  # The poll or the invitation was lost.
                self.calls.enqueue(lapsed)
        while client := self.calls.take_next():
            if self.owes_turn(client) and client in self.attendance.present:
                self.calls.hold(client, now)
                self.send(client, Poll)

    def _announce(self) -> None:
        run, number, state = self.progress.run, self.progress.current_round, self.progress.state
        self.actions.append(Announce(Announcement(run=run, round=number, state=state)))
