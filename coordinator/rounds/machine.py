"""The coordinator's state machine.

    between rounds --enough clients--> open --all settled, or the deadline--> due
    due --quorum--> aggregate, and be between rounds again; or done
    due --no quorum--> the model stays; the cohort is drawn again, keeping the updates that came

Every report is answered from the present state alone. A lost message or a restart on either side is therefore
repaired by the next report, and nothing here remembers a conversation.
"""

import logging
from collections import deque

from msgspec.structs import replace

from coordinator.records import Progress, Verdict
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
from coordinator.rounds.attendance import Attendance
from coordinator.rounds.cohort import OpenRound, draw
from coordinator.rounds.traffic import Calls, Uploads
from shared.protocol.messages import (
    Announcement,
    Chunk,
    Dismissal,
    FromClient,
    Invite,
    Message,
    Offer,
    Poll,
    Receipt,
    Report,
    Standby,
    Want,
    Will,
)
from shared.protocol.problems import explain
from shared.protocol.transfer import chunks_for

_SWEEP_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Rounds:
    def __init__(
        self,
        progress: Progress,
        snapshot: bytes,
        verdicts: dict[str, Verdict],
        attendance: Attendance,
        max_update_bytes: int,
        now: float,
    ) -> None:
        self.actions: deque[Action] = deque()
        self.progress, self.attendance = progress, attendance
        self._snapshot, self._max_update_bytes = snapshot, max_update_bytes
        self._limits = progress.settings.federation
        self._calls, self._uploads = Calls(), Uploads()
        self._tickets: dict[str, int] = {}
        self._offline_since: float | None = now
        self._ready_since: float | None = None
        self._sweep_at = now
        self.open: OpenRound | None = None
        if progress.cohort:
            seconds = self._limits.deadline_seconds
            self.open = OpenRound(progress.closed + 1, progress.cohort, verdicts, now, seconds)
        if progress.is_done:
            self._abandon()

    # Events

    def connect(self, now: float) -> None:
        if self.open and self._offline_since is not None:
            self.open.deadline += now - self._offline_since  # Nobody could deliver meanwhile.
        self._offline_since = self._ready_since = None
        self._sweep_at = now + _SWEEP_SECONDS
        self.attendance.expect_all(now)
        self._announce()

    def disconnect(self, now: float) -> None:
        if self._offline_since is None:
            self._offline_since = now

    def receive(self, client: str, message: FromClient, now: float) -> None:
        if isinstance(message, Report):
            self._on_report(client, message, now)
        elif client not in self.attendance.present:
            return
        elif isinstance(message, Will):
            self.attendance.vanish(client, now)
            self._send(client, Poll)  # The will may be that of a process which has a successor already.
        elif isinstance(message, Want):
            self._on_want(client, message, now)
        else:
            self._on_chunk(client, message, now)

    def dismiss(self, client: str, message: FromClient | None = None) -> None:
        """The client's access is revoked. Even an update that it has delivered is left out."""
        self.attendance.depart(client, "revoked")
        if self.open and client in self.open.cohort:
            refused = Verdict(refusal="its access was revoked")
            if self.open.verdicts.get(client) != refused:
                self.settle(client, refused)
        if isinstance(message, Report):
            self._send(client, Dismissal, ticket=message.ticket)

    def settle(self, client: str, verdict: Verdict) -> None:
        assert self.open
        self.open.settle(client, verdict)
        self._uploads.drop(client)
        self._calls.release(client)
        self._note(client, verdict.refusal)
        self.actions.append(StoreVerdict(client, verdict))
        if client in self.attendance.present:
            self._send(client, Receipt, ticket=self._tickets[client], refusal=verdict.refusal)

    def advance(self, progress: Progress, snapshot: bytes) -> None:
        """The open round is committed."""
        self._snapshot = snapshot
        self._end_round()
        self.steer(progress)

    def steer(self, progress: Progress) -> None:
        """The stored progress changed, as it does when the operator pauses, resumes, stops or extends."""
        before, self.progress = self.progress, progress
        if progress.state == before.state:
            return
        _log.info("the run is %s", progress.state)
        if progress.is_done:
            self._abandon()
            self._calls.enqueue(*self.attendance.present)
        self._announce()

    def tick(self, now: float) -> None:
        """To be called after each batch of events, and a few times a second."""
        if self._offline_since is not None:
            return
        if now >= self._sweep_at:
            self._sweep(now)
        if self.open and self.open.is_due(now):
            if self.open.has_quorum(self._limits.quorum):
                self.actions.append(CloseRound(self.open.verdicts, now - self.open.opened_at))
                return
            self._try_again(self.open, now)
        elif not self.open and self.progress.state == "running":
            self._try_to_open(now)
        self._call_clients(now)
        for client, offer, indices in self._uploads.wants(now):
            self._send(client, Want, sha256=offer.update.sha256, indices=indices)

    @property
    def is_deserted(self) -> bool:
        return self._offline_since is None and not self.attendance.present and not self.attendance.expected

    # Rounds

    def _try_to_open(self, now: float) -> None:
        present, expected = self.attendance.present, self.attendance.expected
        if len(present) < self._limits.min_clients:
            return
        settings, number = self.progress.settings, self.progress.current_round
        if self._ready_since is None:
            self._ready_since = now
        # A restart must not change the draw, so wait a while for one who would be in it.
        is_patient = now < self._ready_since + self.attendance.grace_seconds
        cohort = draw(settings, number, [*present, *expected] if is_patient else present)
        if all(client in present for client in cohort):
            self.open = OpenRound(number, cohort, {}, now, self._limits.deadline_seconds)
            self._store_cohort()
            self._calls.enqueue(*cohort)

    def _try_again(self, due: OpenRound, now: float) -> None:
        present = self.attendance.present
        if due.redraw_at is None:
            delivered, size = len(due.delivered), len(due.cohort)
            _log.warning("round %d has no quorum: %d of %d delivered", due.number, delivered, size)
            due.miss_quorum(now)
            self._note_missing(due)
            self._store_cohort(lacks_quorum=True)
        elif now >= due.redraw_at and len(present) >= self._limits.min_clients and not self.progress.paused:
            stragglers = due.awaited
            due.redraw(self.progress.settings, present, now)
            for client in stragglers - due.awaited:
                self._uploads.drop(client)
            self._store_cohort(lacks_quorum=True)
            self._calls.enqueue(*sorted(due.awaited))

    def _store_cohort(self, *, lacks_quorum: bool = False) -> None:
        cohort, verdicts = (
            (tuple(sorted(self.open.cohort)), dict(self.open.verdicts)) if self.open else ((), {})
        )
        self.progress = replace(self.progress, cohort=cohort, lacks_quorum=lacks_quorum)
        self.actions.append(StoreCohort(cohort, lacks_quorum, verdicts))

    def _abandon(self) -> None:
        if self.open:
            for client in self.open.delivered:
                self._note(client, "the run was stopped before the round closed")
            self.open, self._uploads = None, Uploads()
            self._store_cohort()

    def _end_round(self) -> None:
        assert self.open
        self._note_missing(self.open)
        self.open, self._ready_since, self._uploads = None, None, Uploads()

    def _note_missing(self, due: OpenRound) -> None:
        for client in sorted(due.awaited):
            known = self.attendance.edit(client)
            if known.activity != "left" or not known.reason:  # It may have said why it left.
                self._note(client, f"it missed the deadline of round {due.number} while {known.activity}")

    def _sweep(self, now: float) -> None:
        self._sweep_at = now + _SWEEP_SECONDS
        self.attendance.expire(now)
        for client in self.attendance.expected:
            self._send(client, Poll)

    def _call_clients(self, now: float) -> None:
        for lapsed in self._calls.take_lapsed(now):
            if self.attendance.clients[lapsed].activity == "idle":
                self._calls.enqueue(lapsed)
        while client := self._calls.take_next():
            if self._owes_turn(client) and client in self.attendance.present:
                self._calls.hold(client, now)
                self._send(client, Poll)

    def _owes_turn(self, client: str) -> bool:
        return self.progress.is_done or (self.open is not None and client in self.open.awaited)

    # Answers

    def _on_report(self, client: str, report: Report, now: float) -> None:
        is_new = client not in self.attendance.present or self._tickets[client] != report.ticket
        self._tickets[client] = report.ticket
        if report.activity not in ("idle", "fetching"):
            self._calls.release(client)
        if report.activity in ("left", "finished"):
            self._on_departure(client, report, now)
            return
        self.attendance.heard(client, report.activity, now)
        if report.activity in ("uploading", "declined"):
            self._on_outcome(client, report, is_new)
        elif report.activity != "training" and self._may_fetch(client, report, now):
            settings, included = self.progress.settings, self.attendance.clients[client].included_round
            model = self.progress.model
            self._send(
                client, Invite, ticket=report.ticket, settings=settings, model=model, included=included
            )
        else:
            self._send(client, Standby, ticket=report.ticket)

    def _may_fetch(self, client: str, report: Report, now: float) -> bool:
        is_under_way = report.activity == "fetching" and self._is_current(report)
        return self._owes_turn(client) and (is_under_way or self._calls.admit(client, now))

    def _on_departure(self, client: str, report: Report, now: float) -> None:
        if report.activity == "finished" and not (self.progress.is_done and self._is_current(report)):
            self.attendance.heard(client, "idle", now)
            self._send(client, Receipt, ticket=report.ticket, refusal="the run goes on")
            return
        self.attendance.depart(client, report.activity)
        if report.activity == "finished":
            self._send(client, Receipt, ticket=report.ticket)
        elif report.problem not in ("", "storage") and self._is_awaited(client, report):
            self.settle(client, Verdict(refusal=explain(report.problem)))
        elif report.problem:  # With room on its disk again, it may yet deliver.
            self._note(client, explain(report.problem))

    def _on_outcome(self, client: str, report: Report, is_new: bool) -> None:
        if not self._is_awaited(client, report):
            self._send(client, Receipt, ticket=report.ticket, refusal=self._judge_again(client, report))
        elif report.activity == "declined" or report.offer is None:
            self.settle(client, Verdict(refusal=explain(report.problem)))
        elif refusal := self._judge_offer(report.offer):
            self.settle(client, Verdict(refusal=refusal))
        else:
            self._uploads.begin(client, report.offer)
            if is_new:
                self._uploads.renew(client)
            self._send(client, Standby, ticket=report.ticket)

    def _judge_offer(self, offer: Offer) -> str:
        if offer.update.size > self._max_update_bytes:
            return f"its update has {offer.update.size} bytes; a whole model has {self._max_update_bytes}"
        return "" if 1 <= offer.episodes <= 2**53 else "its episode count is absurd"

    def _judge_again(self, client: str, report: Report) -> str:
        """The refusal, if any, for an update that is not awaited: a repeated, late or uninvited one."""
        verdict = self.open.verdicts.get(client) if self.open and self._is_current(report) else None
        if verdict and (verdict.refusal or verdict.offer == report.offer):
            return verdict.refusal
        if report.run != self.progress.run:
            refusal = "its update belongs to another run"
        elif 0 < report.round == self.attendance.clients[client].included_round:
            return ""
        elif verdict:
            refusal = "another update under its name came first"
        elif self._is_current(report):
            refusal = f"it is not in the cohort of round {report.round}"
        else:
            refusal = f"its update is for round {report.round}, which is not open"
        self._note(client, refusal)
        return refusal

    def _on_want(self, client: str, want: Want, now: float) -> None:
        if self._is_current(want) and want.sha256 == self.progress.model.sha256 and self._owes_turn(client):
            self.attendance.heard(client, "fetching", now)
            self._calls.hold(client, now)
            self.actions.extend(Send(client, chunk) for chunk in chunks_for(want, self._snapshot))
        else:
            self._send(client, Poll)

    def _on_chunk(self, client: str, chunk: Chunk, now: float) -> None:
        if self._is_awaited(client, chunk) and self._uploads.accept(client, chunk, now):
            self.attendance.heard(client, "uploading", now)
            self.actions.append(StoreChunk(client, chunk))
            if offer := self._uploads.take_complete(client):
                self.actions.append(Inspect(client, offer))

    def _is_current(self, message: Message) -> bool:
        return (message.run, message.round) == (self.progress.run, self.progress.current_round)

    def _is_awaited(self, client: str, message: Message) -> bool:
        return self.open is not None and client in self.open.awaited and self._is_current(message)

    def _note(self, client: str, reason: str) -> None:
        if reason:
            _log.warning("round %d: %r is left out: %s", self.progress.current_round, client, reason)
        self.attendance.edit(client).reason = reason

    def _announce(self) -> None:
        run, number, state = self.progress.run, self.progress.current_round, self.progress.state
        self.actions.append(Announce(Announcement(run=run, round=number, state=state)))

    def _send(self, client: str, kind: type[Message], **fields: object) -> None:
        message = kind(run=self.progress.run, round=self.progress.current_round, **fields)
        self.actions.append(Send(client, message))
