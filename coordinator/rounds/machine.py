"""The coordinator's state machine. Its methods are the events, and nothing else changes its state.

A round (`lifecycle`; `drawing` opens it):

    between rounds --enough clients--> open --all settled, or the deadline--> due
    due --quorum--> CloseRound --committed--> between rounds, or done
    due --no quorum--> open: the model stays, and the cohort is drawn again, keeping the updates that came

A client (`presence`; `answers` holds what it is told, and `twins` which process has its name):

    any --a report--> present --a will, or silence--> reconnecting --the grace ends--> lost
    any --a report that says so--> left, or finished
    any --a message of another protocol--> incompatible
    any --a report that it may not train now--> unavailable
    any --revoke--> revoked

A client of the open round (`offers`):

    awaited --an offer, then its chunks--> Inspect --inspected--> delivered, or refused
    awaited --it declines, fails or is incompatible--> refused
    awaited, or delivered --revoke--> refused

A continuous run opens a round only on `demand`, and rests between them. If it takes late updates, a member
that a round closed without may still deliver, into the open round or else the next.

A secure round that is due waits for its key holders before it closes (`secure.unmasking`).

While the run is paused or the broker is away, no round opens or closes and the deadline stands still.
"""

from collections.abc import Set

from coordinator.records import Progress, RunState, Verdict
from coordinator.rounds.actions import Action, CloseRound, StoreClients
from coordinator.rounds.answers import Answers
from coordinator.rounds.history import History
from coordinator.rounds.lifecycle import Rounds
from coordinator.rounds.presence import Presence
from coordinator.secure.unmasking import Unmasking
from shared.protocol.codec import Encoded
from shared.protocol.framing import MalformedError
from shared.protocol.messages import OtherProtocolError, parse_from_client

GRACE_SECONDS = 35.0  # A little over the longest pause between a client's attempts to connect.
_STATUS_SECONDS = 1.0
_LEAST_SECONDS_FOR_LAST_TURNS = 120.0


class Machine:
    def __init__(self, stored: RunState, max_update_bytes: int, now: float) -> None:
        progress = stored.progress
        grace = min(GRACE_SECONDS, progress.settings.federation.deadline_seconds)
        self._presence = Presence(stored.clients, grace)
        self._rounds = Rounds(progress, stored.snapshot, stored.verdicts, self._presence, now)
        self._answers = Answers(self._rounds, max_update_bytes)
        self._history = History(self._presence, *stored.bytes_in_rounds)
        is_secure = bool(progress.settings.privacy.keyholders)
        self._unmasking = Unmasking(self._rounds, Encoded(stored.snapshot).shapes) if is_secure else None
        self._status_at = now
        self._done_at = now if progress.is_done else None
        # A finished run that is served again is served for latecomers, who need time to find the broker.
        self._serve_until = now + (GRACE_SECONDS if progress.is_done and not self._presence.expected else 0)

    @property
    def progress(self) -> Progress:
        return self._rounds.progress

    def yet_to_revoke(self, revoked: Set[str]) -> list[str]:
        clients = self._presence.clients
        known = {name for name in revoked if name in clients and clients[name].activity != "revoked"}
        return sorted(known | (self._rounds.members & revoked)) if revoked else []

    def is_over(self, now: float) -> bool:
        """Whether the run is done, and needs no more serving."""
        if self._done_at is None or not self.progress.is_done or now < self._serve_until:
            return False
        limit = max(self.progress.settings.federation.deadline_seconds, _LEAST_SECONDS_FOR_LAST_TURNS)
        return self._rounds.is_deserted or now > self._done_at + limit

    def next_action(self) -> Action | None:
        return self._rounds.actions.popleft() if self._rounds.actions else None

    def connect(self, now: float, *, may_join: bool = False) -> None:
        self._rounds.peers.allow_joined(may_join)
        self._rounds.connect(now)

    def disconnect(self) -> None:
        self._rounds.disconnect()

    def receive(self, client: str, payload: bytes, now: float, *, seen_at: float, is_revoked: bool) -> None:
        if self._unmasking and client in self._unmasking.keyholders:
            if not is_revoked:
                self._unmasking.receive(client, payload, now)
            return
        if not self._presence.has_room_for(client):
            return
        known = self._presence.edit(client)
        known.bytes_up, known.seen_at = known.bytes_up + len(payload), seen_at
        try:
            message = parse_from_client(payload)
        except OtherProtocolError as error:
            if not is_revoked and error.message_type != "will":  # Its upgraded successor may be here already.
                self._answers.refuse_protocol(client, error.advice("this robot", "the coordinator"))
            return
        except MalformedError as error:
            self._presence.warn(client, f"a message of its was refused: {error}")
            return
        if is_revoked:
            self._answers.dismiss(client, message)
        else:
            self._answers.receive(client, message, now)

    def tick(self, now: float) -> None:
        """To be called after each batch of messages, and a few times a second."""
        if now >= self._status_at:
            self._status_at = now + _STATUS_SECONDS
            self._rounds.actions.append(StoreClients(self._presence.take_changed(), is_serving=True))
        if not self.progress.is_done or self._done_at is None:
            self._done_at = now if self.progress.is_done else None
        due = self._rounds.tick(now)
        responses = self._unmasking.tick(due, now) if self._unmasking else ()
        if due and responses is not None:
            closing = self._history.propose(self.progress, due, frozenset(self._rounds.trained_in), now)
            self._rounds.actions.append(closing._replace(responses=responses))

    def steer(self, progress: Progress) -> None:
        """The stored progress, which the operator may have paused, resumed, stopped or extended."""
        self._rounds.steer(progress)

    def revoke(self, client: str) -> None:
        self._rounds.revoke(client)

    def inspected(self, client: str, verdict: Verdict) -> None:
        self._rounds.settle(client, verdict)

    def committed(self, closed: CloseRound, progress: Progress, snapshot: bytes) -> None:
        self._history.accept(closed)
        self._rounds.advance(progress, snapshot)

    def close(self) -> None:
        self._rounds.actions.append(StoreClients(self._presence.take_changed(), is_serving=False))
