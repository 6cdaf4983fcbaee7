"""The life of a round, as drawn in `machine`."""

import logging
from collections import deque
from typing import Any

from msgspec.structs import replace

from coordinator.records import DEPARTED, Progress, Verdict
from coordinator.rounds import demand
from coordinator.rounds.actions import Action, Publish, StoreCohort, StoreVerdict
from coordinator.rounds.cohort import OpenRound
from coordinator.rounds.drawing import Drawing
from coordinator.rounds.peers import Peers
from coordinator.rounds.presence import Presence
from coordinator.rounds.traffic import Downloads, Snapshot, Uploads
from shared.protocol.messages import Announcement, Message, Poll, Receipt, encode_message

_SWEEP_SECONDS = 3.0

_log = logging.getLogger(__name__)


class Rounds:
    def __init__(
        self,
        progress: Progress,
        snapshot: bytes,
        verdicts: dict[str, Verdict],
        presence: Presence,
        now: float,
    ) -> None:
        self.actions: deque[Action] = deque()
        self.progress, self.presence = progress, presence
        self.snapshot = Snapshot(snapshot, progress)
        self.peers, self.drawing = Peers(), Drawing(presence)
        self.downloads, self.uploads = Downloads(), Uploads(self.peers)
        self.open: OpenRound | None = None
        self.trained_in: dict[str, int] = {}  # the round of each update on its way, if it can count late
        self._buffered = {} if progress.cohort else {n: each for n, each in verdicts.items() if each.offer}
        self._limits = progress.settings.federation
        self._is_online = False
        self._ticked_at = self._sweep_at = now
        if progress.cohort:
            seconds = self._limits.deadline_seconds
            self.open = OpenRound(progress.closed + 1, progress.cohort, verdicts, now, seconds)
        if progress.is_done:
            self._abandon()

    @property
    def is_deserted(self) -> bool:
        return self._is_online and not self.presence.present and not self.presence.expected

    @property
    def members(self) -> set[str]:
        """Those whose update the open round awaits or holds."""
        return {
            *self.trained_in,
            *([*self.open.awaited, *self.open.delivered] if self.open else self._buffered),
        }

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return self.open.verdicts if self.open else self._buffered

    def is_current(self, message: Message) -> bool:
        return (message.run, message.round) == (self.progress.run, self.progress.current_round)

    def awaits(self, client: str) -> bool:
        return self.open is not None and client in self.open.awaited

    def is_awaited(self, client: str, message: Message) -> bool:
        return self.awaits(client) and self.is_current(message)

    def owes_turn(self, client: str) -> bool:
        if self.progress.is_done or self.awaits(client):
            return True
        has_time = (
            self.open.is_stuck if self.open else self.drawing.is_resting and client not in self._buffered
        )
        return has_time and demand.needs_own_turn(self.presence.clients[client], self.progress)

    def connect(self, now: float) -> None:
        self._pass_time(now)
        self._is_online, self._sweep_at = True, now + _SWEEP_SECONDS
        self.drawing.start_over()
        self.presence.expect_all(now)
        self.peers.connect(now)
        self.send(None, Announcement, state=self.progress.state)

    def disconnect(self) -> None:
        self._is_online = False

    def tick(self, now: float) -> OpenRound | None:
        """The round, if it is to be closed now."""
        self._pass_time(now)
        if not self._is_online:
            return None
        if now >= self._sweep_at:
            self._sweep(now)
        if not self.open and not self.progress.is_done:
            self._try_to_open(now)
        elif self.open and not self.progress.paused and self.open.is_due(self.progress, self.presence, now):
            if self.open.has_quorum(self.progress.settings):
                return self.open
            self._try_again(self.open, now)
        self._poll_cohort(now)
        for client, want in self.uploads.wants(now):
            self.address(client, want)
        return None

    def settle(self, client: str, verdict: Verdict) -> None:
        """The receipt follows the write, so an acknowledged update is never lost."""
        trained_in = self.trained_in.pop(client, self.progress.current_round)
        if verdict.offer and trained_in < self.progress.current_round:
            verdict = replace(verdict, late_from=trained_in)
        if self.open:
            self.open.settle(client, verdict)
        elif verdict.offer:
            self._buffered[client] = verdict
            self.drawing.wake()
        else:
            self._buffered.pop(client, None)
        demand.count_turn(self.presence.edit(client))
        self.uploads.drop(client)
        self.downloads.release(client)
        self.note(client, verdict.refusal)
        self.actions.append(StoreVerdict(client, verdict))
        if client not in self.presence.present:
            return
        if verdict.offer in (None, self.presence.offers.get(client)):
            self.presence.release(client)
            self.send(client, Receipt, ticket=self.presence.tickets[client], refusal=verdict.refusal)
        else:  # The latest report under this name was not the sender's.
            self.send(client, Poll)

    def revoke(self, client: str) -> None:
        """Even an update that the client has delivered is left out."""
        self.presence.depart(client, "revoked")
        if client in self.members:
            self.settle(client, Verdict(refusal="its access was revoked"))

    def advance(self, progress: Progress, snapshot: bytes) -> None:
        """The open round is committed."""
        assert self.open
        if not self.open.is_full:
            self._note_missing(self.open)
        self.open = None
        self.drawing.start_over()
        self.uploads.clear(keep=self.trained_in)
        self.snapshot = Snapshot(snapshot, progress)
        self.steer(progress)

    def steer(self, progress: Progress) -> None:
        before, self.progress = self.progress, progress
        if progress.state == before.state:
            return
        _log.info("the run is %s", progress.state)
        if progress.is_done:
            self._abandon()
            self.downloads.enqueue(*self.presence.present)
        self.send(None, Announcement, state=self.progress.state)

    def note(self, client: str, reason: str) -> None:
        """Record why the client's turn does not count or, with no reason, that it does."""
        if reason:
            _log.warning("round %d: %r is left out: %s", self.progress.closed + 1, client, reason)
        self.presence.edit(client).reason = reason

    def send(self, client: str | None, kind: type[Message], **fields: Any) -> None:
        self.address(client, kind(**fields))

    def address(self, client: str | None, message: Message) -> None:
        """Send a message as one of this run and round."""
        run, number = self.progress.run, self.progress.current_round
        self.publish(client, encode_message(replace(message, run=run, round=number)))

    def publish(self, client: str | None, payload: bytes) -> None:
        if client is not None:
            self.presence.edit(client).bytes_down += len(payload)
        self.actions.append(Publish(client, payload))

    def _pass_time(self, now: float) -> None:
        if self.open and (self.progress.paused or not self._is_online):
            self.open.deadline += now - self._ticked_at
        self._ticked_at = now

    def _try_to_open(self, now: float) -> None:
        was_resting = self.drawing.is_resting
        if cohort := self.drawing.next_cohort(self.progress, self._buffered, now):
            number, seconds = self.progress.current_round, self._limits.deadline_seconds
            self.open, self._buffered = OpenRound(number, cohort, self._buffered, now, seconds), {}
            self._store_cohort()
            self.downloads.enqueue(*cohort)
        elif self.drawing.is_resting and not was_resting:
            self.downloads.enqueue(*filter(self.owes_turn, self.presence.present))

    def _try_again(self, due: OpenRound, now: float) -> None:
        present = self.presence.present
        if due.redraw_at is None:
            delivered, size = len(due.delivered), len(due.cohort)
            _log.warning("round %d has no quorum: %d of %d delivered", due.number, delivered, size)
            due.miss_quorum(now)
            self._note_missing(due)
            self._store_cohort(lacks_quorum=True)
        elif now < due.redraw_at:
            return
        elif not (due.delivered or self.trained_in or self._is_wanted(now)):
            self._abandon()
        elif len(present) >= self._limits.min_clients:
            stragglers = due.awaited
            due.redraw(self.progress.settings, present, now)
            for client in stragglers.difference(due.awaited, self.trained_in):
                self.uploads.drop(client)
            self._store_cohort(lacks_quorum=True)
            self.downloads.enqueue(*sorted(due.awaited))

    def _is_wanted(self, now: float) -> bool:
        """A continuous run's demand may have gone with the round's members."""
        return not self._limits.continuous or bool(self.drawing.draw(self.progress, (), now))

    def _abandon(self) -> None:
        for client in [name for name, verdict in self.verdicts.items() if verdict.offer]:
            self.note(client, "the run was stopped before the round closed")
        if self.open or self._buffered or self.trained_in:
            self.open, self._buffered, self.trained_in = None, {}, {}
            self.drawing.start_over()
            self.uploads.clear()
            self._store_cohort()

    def _store_cohort(self, *, lacks_quorum: bool = False) -> None:
        cohort = tuple(sorted(self.open.cohort)) if self.open else ()
        self.progress = replace(self.progress, cohort=cohort, lacks_quorum=lacks_quorum)
        for client in self.open.awaited if self.open and self.progress.takes_late_updates else ():
            known = self.presence.edit(client)
            known.drawn_round = known.drawn_round or self.progress.current_round
        verdicts = dict(self.verdicts)
        self.actions.append(StoreCohort(cohort, lacks_quorum, verdicts, self.presence.take_changed()))

    def _note_missing(self, due: OpenRound) -> None:
        for client in sorted(due.awaited - due.started):
            known = self.presence.clients[client]
            if known.activity in demand.BUSY and self.progress.takes_late_updates:
                continue
            if known.activity != "left" or not known.reason:  # It may have said why it left.
                self.note(client, f"it missed the deadline of round {due.number} ({known.activity})")

    def _sweep(self, now: float) -> None:
        self._sweep_at = now + _SWEEP_SECONDS
        self.presence.expire(now)
        for client in [name for name in self.trained_in if self.presence.clients[name].activity in DEPARTED]:
            del self.trained_in[client]
            self.uploads.drop(client)
        for client in self.presence.expected:
            self.send(client, Poll)

    def _poll_cohort(self, now: float) -> None:
        for lapsed in self.downloads.take_lapsed(now):
            if self.presence.clients[lapsed].activity == "idle":  # The poll or the invitation was lost.
                self.downloads.enqueue(lapsed)
        while client := self.downloads.take_next():
            if self.owes_turn(client) and client in self.presence.present:
                self.downloads.hold(client, now)
                self.send(client, Poll)
