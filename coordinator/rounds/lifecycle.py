"""The life of a round, as drawn in `machine`."""

import logging
from collections import deque
from typing import Any

from msgspec.structs import replace

from coordinator.records import DEPARTED, Progress, Verdict
from coordinator.rounds import demand
from coordinator.rounds.actions import Action, Publish, StoreCohort, StoreVerdict
from coordinator.rounds.cohort import OpenRound, draw
from coordinator.rounds.peers import Peers
from coordinator.rounds.presence import Presence
from coordinator.rounds.traffic import Downloads, Snapshot, Uploads
from shared.protocol.capabilities import protocol_of
from shared.protocol.messages import Announcement, Message, Poll, Receipt, encode_message

_SWEEP_SECONDS = 3.0
_RESTING_SECONDS = 1.0  # between looks at the demand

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
        self.progress, self.presence, self.protocol = progress, presence, protocol_of(progress.settings)
        self.snapshot = Snapshot(snapshot, progress)
        self.peers = Peers()
        self.downloads, self.uploads = Downloads(), Uploads(self.peers)
        self.open: OpenRound | None = None
        self.trained_in: dict[str, int] = {}  # the round of each update that may arrive late
        self._buffered = {} if progress.cohort else {n: each for n, each in verdicts.items() if each.offer}
        self._resting_until: float | None = None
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

    def owes_turn(self, client: str) -> bool:
        if self.open:
            return client in self.open.awaited
        is_resting = self._resting_until is not None and client not in self._buffered
        return self.progress.is_done or (
            is_resting and demand.needs_own_turn(self.presence.clients[client], self.progress)
        )

    def wake(self) -> None:
        """There may be demand for a round, so no own turn starts before the next tick has looked."""
        self._resting_until = None

    def connect(self, now: float) -> None:
        self._pass_time(now)
        self._is_online, self._ready_since, self._sweep_at = True, None, now + _SWEEP_SECONDS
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
        if not self.open:
            self._try_to_open(now)
        elif not self.progress.paused and (
            self.open.is_due(now) or self.open.has_waited_enough(self.progress, self.presence)
        ):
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
            self.wake()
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
        if not progress.takes_late_updates:
            self._note_missing(self.open)
        self.open, self._ready_since = None, None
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
        self.publish(client, encode_message(replace(message, protocol=self.protocol, run=run, round=number)))

    def publish(self, client: str | None, payload: bytes) -> None:
        if client is not None:
            self.presence.edit(client).bytes_down += len(payload)
        self.actions.append(Publish(client, payload))

    def _pass_time(self, now: float) -> None:
        if self.open and (self.progress.paused or not self._is_online):
            self.open.deadline += now - self._ticked_at
        self._ticked_at = now

    def _try_to_open(self, now: float) -> None:
        if self.progress.is_done or now < (self._resting_until or 0):
            return
        if not (cohort := self._draw(now)):
            self._rest(now)
        elif all(client in self.presence.present or client in self._buffered for client in cohort):
            number, seconds = self.progress.current_round, self._limits.deadline_seconds
            self.open, self._buffered = OpenRound(number, cohort, self._buffered, now, seconds), {}
            self.wake()
            self._store_cohort()
            self.downloads.enqueue(*cohort)

    def _draw(self, now: float) -> tuple[str, ...]:
        present, expected, progress = self.presence.present, self.presence.expected, self.progress
        if progress.paused or len(present) < self._limits.min_clients:
            self._ready_since = None
            return ()
        if self._ready_since is None:
            self._ready_since = now
        # A restart must not change the draw, so wait a while for anyone who would be in it.
        patience = _SWEEP_SECONDS if self._limits.continuous else self.presence.grace_seconds
        names = [*present, *expected] if now < self._ready_since + patience else present
        if self._limits.continuous:
            return demand.draw(progress, map(self.presence.clients.__getitem__, names), self._buffered)
        return draw(progress.settings, progress.current_round, names)

    def _rest(self, now: float) -> None:
        if self._limits.continuous:
            was_resting, self._resting_until = self._resting_until is not None, now + _RESTING_SECONDS
            if not was_resting:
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
        elif self._limits.continuous and not (due.delivered or self.trained_in or self._draw(now)):
            self._abandon()  # The demand has gone with its members.
        elif len(present) >= self._limits.min_clients:
            stragglers = due.awaited
            due.redraw(self.progress.settings, present, now)
            for client in stragglers.difference(due.awaited, self.trained_in):
                self.uploads.drop(client)
            self._store_cohort(lacks_quorum=True)
            self.downloads.enqueue(*sorted(due.awaited))

    def _abandon(self) -> None:
        for client in [name for name, verdict in self.verdicts.items() if verdict.offer]:
            self.note(client, "the run was stopped before the round closed")
        if self.open or self._buffered or self.trained_in:
            self.open, self._ready_since, self._buffered, self.trained_in = None, None, {}, {}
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
        for client in sorted(due.awaited):
            known = self.presence.clients[client]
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
