"""The coordinator's state machine, with every transition of a run, a round and a robot.

Theory of operation
-------------------
`Machine`'s public methods are the events. Each changes the state and queues actions, which the host
(`coordinator.serve`) carries out in order. The machine does no I/O but logging, and is told the time. It
alone writes the robots' records. `cohort` says who is drawn, and `traffic` paces the transfers.

Every report of a robot is answered from the present state alone. The next report therefore repairs a lost
message, or a restart on either side. A receipt is queued behind the write that it acknowledges, so an
acknowledged update is never lost.

A round:

    between rounds --enough robots--> open --every member is settled, or the deadline passes--> due
    due --a quorum--> CloseRound --committed--> between rounds, or done
    due --no quorum--> open: the model stays, and the cohort is drawn again, keeping the updates that came

A robot:

    any --a report--> present --its will, or silence--> reconnecting --the grace ends--> lost
    any --a report that says so--> left, finished or unavailable
    any --a message of another protocol--> incompatible
    any --revoke--> revoked

A member of the open round, which is *settled* once it has a verdict:

    awaited --an offer, then its chunks--> Inspect --inspected--> delivered, or refused
    awaited --it declines, fails, or is unavailable or incompatible--> refused
    awaited, or delivered --revoke--> refused

While the run is paused or the broker is away, no round opens or closes and the deadline stands still.

A continuous run opens a round only on demand, and is idle between rounds. If it takes late updates, a member
that a round closed without may still deliver, into the open round or else the next.

A secure round that is due refuses its stragglers, and closes only once its key holders have answered.
"""

import logging
from collections import deque
from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from coordinator.aggregation.lateness import lost_share
from coordinator.records import BUSY, DEPARTED, Client, Progress, RoundRecord, RunState, Schedule, Verdict
from coordinator.rounds import cohort
from coordinator.rounds.traffic import Downloads, Peers, Snapshot, Uploads
from coordinator.secure.unmasking import Unmasking
from shared.protocol.codec import Encoded
from shared.protocol.messages import (
    FAULTS,
    HEARTBEAT_SECONDS,
    PROBLEMS,
    Announcement,
    Chunk,
    Dismissal,
    FromClient,
    Invite,
    MalformedError,
    Message,
    Offer,
    OtherProtocolError,
    Poll,
    Receipt,
    Report,
    Standby,
    Want,
    Will,
    encode_message,
    is_same_process,
    parse_from_client,
)

_MAX_CLIENTS = 100_000
_GRACE_SECONDS = 35.0  # a little over the longest pause between a robot's attempts to connect
_CONTINUOUS_GRACE_SECONDS = 3.0  # for which a continuous run delays a draw for a reconnecting robot
_SILENCE_SECONDS = 3.5 * HEARTBEAT_SECONDS
_LEAST_SECONDS_FOR_LAST_TURNS = 120.0
_STORE_SECONDS = 1.0  # between writes of the robots' records
_EXPIRY_SECONDS = 3.0  # between checks for silent robots
_IDLE_SECONDS = 1.0  # between checks of an idle run's demand
_NEWCOMER_POLL_SECONDS = 5.0  # Until one of two processes has left, each poll would bring two more.
_MISSES_BEFORE_OWN_TURNS = 3  # of the quorum, after which robots need not wait for the round to close

_log = logging.getLogger(__name__)


class Publish(NamedTuple):
    client: str | None  # None for the announcement
    payload: bytes


class StoreStatus(NamedTuple):
    clients: list[Client]  # those whose records have changed
    stall: str  # why the key holders give no sum; empty if they do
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
    """The host checks the spooled update, makes it durable, and answers with `inspected`."""

    client: str
    offer: Offer


class StoreVerdict(NamedTuple):
    client: str
    verdict: Verdict


class CloseRound(NamedTuple):
    """The host aggregates and commits, and answers with `committed` unless a pause came first."""

    offers: dict[str, Offer]
    record: RoundRecord  # without what aggregation gives: `bounded` and `sha256`
    clients: list[Client]  # as they will be once the round counts
    schedule: Schedule
    uploading: frozenset[str]  # the robots whose late updates are still arriving
    responses: tuple[bytes, ...]  # the key holders', in a secure run


Action = Publish | StoreStatus | StoreCohort | StoreChunk | Inspect | StoreVerdict | CloseRound


@dataclass
class _OpenRound:
    members: frozenset[str]
    awaited: set[str]  # the members that have no verdict yet
    opened_at: float
    deadline: float
    started: set[str] = field(default_factory=set)  # members that have the model, if they can count late
    missed_quorums: int = 0
    redraw_at: float | None = None  # set while the quorum is missed


class Machine:
    """The state of one run while it is served. The host empties `actions` after each event."""

    def __init__(self, stored: RunState, max_update_bytes: int, now: float) -> None:
        self.actions: deque[Action] = deque()
        self.progress = progress = stored.progress
        self._max_update_bytes = max_update_bytes
        self._deadline_seconds = progress.settings.federation.deadline_seconds
        self._grace_seconds = min(_GRACE_SECONDS, self._deadline_seconds)
        self._is_continuous = progress.settings.federation.continuous
        self._is_online = False
        self._ticked_at = self._store_at = self._expire_at = now

        self._clients = {client.name: client for client in stored.clients}
        self._changed: set[str] = set()  # whose records are to be stored again
        self._present: dict[str, float] = {}  # when each was last heard
        # A robot that vanishes without a word may only be restarting, so it is expected until this time.
        self._expected = {client.name: 0.0 for client in stored.clients if client.activity not in DEPARTED}
        self._reports: dict[str, Report] = {}  # each robot's latest
        self._duplicates: dict[str, int] = {}  # by name, a ticket of the process that came second
        self._newcomer_poll_at: dict[str, float] = {}

        self._open: _OpenRound | None = None
        # Between rounds, these are the late updates that wait for the next.
        self._verdicts = {
            name: each for name, each in stored.verdicts.items() if progress.cohort or each.offer
        }
        self._trained_in: dict[str, int] = {}  # the round of each update on its way, if it can count late
        self._ready_since: float | None = None  # when enough robots were first present for the next round
        self._idle_until: float | None = None  # set while a continuous run has no round to open
        self._bytes_up, self._bytes_down = stored.bytes_in_rounds

        self._snapshot, self._peers = Snapshot(stored.snapshot, progress), Peers()
        self._downloads, self._uploads = Downloads(), Uploads(self._peers)
        self._unmasking: Unmasking | None = None
        if progress.settings.privacy.keyholders:
            self._unmasking = Unmasking(progress.settings, Encoded(stored.snapshot).shapes, self._peers)

        self._done_at = now if progress.is_done else None
        # A finished run that is served again is served for latecomers, who need time to find the broker.
        self._serve_until = now + (_GRACE_SECONDS if progress.is_done and not self._expected else 0)
        if progress.cohort:
            self._open_round(progress.cohort, now)
        if progress.is_done:
            self._abandon_round()

    # Questions

    def is_over(self, now: float) -> bool:
        """Returns whether the run is done, and needs no more serving."""
        if self._done_at is None or not self.progress.is_done or now < self._serve_until:
            return False
        have_all_left = self._is_online and not self._present and not self._expected
        patience = max(self._deadline_seconds, _LEAST_SECONDS_FOR_LAST_TURNS)
        return have_all_left or now > self._done_at + patience

    def yet_to_revoke(self, revoked: Set[str]) -> list[str]:
        """Returns those of the revoked robots for which `revoke` still has something to do."""
        known = [self._clients[name] for name in sorted(revoked) if name in self._clients]
        return [each.name for each in known if each.activity != "revoked" or self._counts_on(each.name)]

    # Events

    def connect(self, now: float, *, may_join: bool = False) -> None:
        """The broker is reached, so nothing is known of any robot. `may_join` allows joined chunks."""
        self._pass_time(now)
        self._is_online, self._expire_at = True, now + _EXPIRY_SECONDS
        self._ready_since = self._idle_until = None
        self._expected = dict.fromkeys([*self._present, *self._expected], now + self._grace_seconds)
        self._present.clear()
        for name in self._expected:
            self._edit(name).activity = "reconnecting"
        self._peers.connect(now, may_join=may_join)
        self._send(None, Announcement(state=self.progress.state))

    def disconnect(self) -> None:
        self._is_online = False

    def receive(self, name: str, payload: bytes, now: float, *, seen_at: float, is_revoked: bool) -> None:
        """A robot or a key holder has sent a message. `seen_at` is the time in seconds since 1970."""
        if self._unmasking and name in self._unmasking.keyholders:
            if not is_revoked:
                chunks = self._unmasking.receive(name, payload, now)
                self.actions.extend(Publish(name, encode_message(chunk)) for chunk in chunks)
            return
        if name not in self._clients and len(self._clients) >= _MAX_CLIENTS:
            return
        client = self._edit(name)
        client.bytes_up, client.seen_at = client.bytes_up + len(payload), seen_at
        try:
            message = parse_from_client(payload)
        except OtherProtocolError as error:
            # A will is ignored, since the robot's upgraded process may be here already.
            if not is_revoked and error.message_type != "will":
                self._on_other_protocol(name, error)
        except MalformedError as error:
            self._warn(name, f"a message of its was refused: {error}")
        else:
            if is_revoked:
                self._dismiss(name, message)
            else:
                self._on_message(name, message, now)

    def tick(self, now: float) -> None:
        """Time has passed. The host calls this after each batch of messages, and a few times a second."""
        if now >= self._store_at:
            self._store_at = now + _STORE_SECONDS
            self.store_status(is_serving=True)
        if not self.progress.is_done or self._done_at is None:
            self._done_at = now if self.progress.is_done else None
        self._pass_time(now)
        if self._is_online and now >= self._expire_at:
            self._expire(now)
        if self._is_online and (due := self._advance_round(now)):
            self._try_to_close(due, now)
            return
        if self._is_online:
            self._pace_transfers(now)
        if self._unmasking:
            self._unmasking.cancel()

    def steer(self, progress: Progress) -> None:
        """The stored progress was read. The operator may have paused, resumed, stopped or extended it."""
        before, self.progress = self.progress, progress
        if progress.state == before.state:
            return
        _log.info("the run is %s", progress.state)
        if progress.is_done:
            self._abandon_round()
            self._downloads.enqueue(*self._present)
        self._send(None, Announcement(state=progress.state))

    def revoke(self, name: str) -> None:
        """A robot's access was revoked. Even an update that it has delivered is left out."""
        self._depart(name, "revoked")
        if self._counts_on(name):
            self._refuse(name, "its access was revoked")

    def inspected(self, name: str, verdict: Verdict) -> None:
        self._settle(name, verdict)

    def committed(self, closed: CloseRound, progress: Progress, snapshot: bytes) -> None:
        """The open round is closed and on disk."""
        assert self._open
        self._clients.update({client.name: client for client in closed.clients})
        self._bytes_up += closed.record.bytes_up
        self._bytes_down += closed.record.bytes_down
        if not self._is_full(self._open):
            self._note_stragglers(self._open)
        self._end_round()
        self._snapshot = Snapshot(snapshot, progress)
        self.steer(progress)

    def store_status(self, *, is_serving: bool) -> None:
        """A second has passed, or else the host is about to stop serving."""
        stall = self._unmasking.stall if self._unmasking else ""
        self.actions.append(StoreStatus(self._take_changed(), stall, is_serving))

    # What a robot's messages do

    def _on_message(self, name: str, message: FromClient, now: float) -> None:
        if isinstance(message, Report):
            if not self._turn_away_duplicate(name, message, now):
                self._on_report(name, message, now)
        elif name not in self._present:
            if isinstance(message, Will) and self._clients[name].activity == "unavailable":
                self._depart(name, "lost")
        elif isinstance(message, Will):
            self._mark_reconnecting(name, now)
            self._peers.hear_will(name)
            self._send(name, Poll())  # The will may be that of a process that has a successor already.
        elif isinstance(message, Want):
            self._on_want(name, message, now)
        else:
            self._on_chunk(name, message, now)

    def _on_other_protocol(self, name: str, error: OtherProtocolError) -> None:
        """Keeps the robot from counting as present, so it is never drawn. The poll tells it our number."""
        reason = error.advice("this robot", "the coordinator")
        self._depart(name, "incompatible")
        self._warn(name, reason)
        if self._awaits(name):
            self._refuse(name, reason)
        self._send(name, Poll())

    def _dismiss(self, name: str, message: FromClient) -> None:
        self.revoke(name)
        if isinstance(message, Report):
            self._send(name, Dismissal(ticket=message.ticket))

    def _turn_away_duplicate(self, name: str, report: Report, now: float) -> bool:
        """Answers the report if it is from a second robot with the same name, and returns whether it is.

        A new process under a known name is believed at first, since the robot may just have restarted. But
        all that listen under the name are then polled with the newcomer's ticket. If the earlier process is
        still running, it sends that ticket back as `outlived`, and so the newcomer is a duplicate.
        """
        is_newcomer = not is_same_process(self._reports.get(name, report).ticket, report.ticket)
        if name not in self._present and self._clients[name].activity != "unavailable":
            self._duplicates.pop(name, None)
        elif name in self._duplicates and is_same_process(self._duplicates[name], report.ticket):
            if report.activity == "left":
                self._warn(name, PROBLEMS["name"])
            elif report.offer:
                self._send(name, Receipt(ticket=report.ticket, refusal="another robot has its name"))
            else:
                self._send(name, Standby(ticket=report.ticket, name_taken=True))
            return True
        elif report.outlived is not None:
            self._duplicates[name] = report.outlived
            self._send(name, Poll())
        elif is_newcomer and now >= self._newcomer_poll_at.get(name, now):
            self._newcomer_poll_at[name] = now + _NEWCOMER_POLL_SECONDS
            self._send(name, Poll(newcomer=report.ticket))
        return False

    def _on_report(self, name: str, report: Report, now: float) -> None:
        self._record_report(name, report)
        if report.activity not in ("idle", "fetching"):
            self._downloads.release(name)
        if report.activity == "unavailable":
            self._depart(name, "unavailable")
            if self._awaits(name):
                self._refuse(name, "it may not train now")
            self._stand_by(name, report)
        elif report.activity == "left":
            self._depart(name, "left")
            # A robot that was stopped, or whose disk is full, may be back before the deadline.
            if report.problem not in ("", "storage") and self._is_awaited(name, report):
                self._refuse(name, _explain(report.problem))
            elif report.problem:
                self._note(name, _explain(report.problem))
        elif report.activity != "finished":
            self._on_taking_part(name, report, now)
        elif self.progress.is_done and self._is_current(report):
            self._depart(name, "finished")
            self._send(name, Receipt(ticket=report.ticket))
        else:
            self._mark_present(name, "idle", now)
            self._record_own_turn(name, report)
            self._send(name, Receipt(ticket=report.ticket, refusal="the run goes on"))

    def _on_taking_part(self, name: str, report: Report, now: float) -> None:
        self._mark_present(name, report.activity, now)
        if self._open and self._is_awaited(name, report):
            if report.activity in BUSY and self.progress.takes_late_updates:
                self._open.started.add(name)
        elif report.activity == "declined" and report.problem == "diverged":
            self._record_own_turn(name, report)
        is_wanted = report.activity != "training" and self._owes_turn(name)
        is_fetching = report.activity == "fetching" and self._is_current(report)
        if report.activity in ("uploading", "declined"):
            self._on_offer(name, report)
        elif is_wanted and (is_fetching or self._downloads.admit(name, now)):
            invite = Invite(
                ticket=report.ticket,
                settings=self.progress.settings,
                model=self.progress.model,
                deflated=self._snapshot.deflated,
                included=self._clients[name].included_round,
                is_last=not self._awaits(name),
            )
            self._send(name, invite)
        else:
            self._stand_by(name, report)

    def _on_want(self, name: str, want: Want, now: float) -> None:
        if self._is_current(want) and want.sha256 == self._snapshot.sha256 and self._owes_turn(name):
            self._mark_present(name, "fetching", now)
            self._downloads.hold(name, now)
            for payload in self._snapshot.payloads_for(want, self._peers, now):
                self._publish(name, payload)
        else:
            self._send(name, Poll())

    def _on_offer(self, name: str, report: Report) -> None:
        """Starts to fetch the update that a turn has made, or else ends the turn with a receipt."""
        offer, most = report.offer, self._max_update_bytes
        if not self._is_awaited(name, report) and not self._may_be_late(name, report):
            self._send(name, Receipt(ticket=report.ticket, refusal=self._judge_unawaited(name, report)))
        elif report.activity == "declined" or offer is None:
            self._refuse(name, _explain(report.problem))
        elif offer.update.size > most:
            self._refuse(name, f"its update has {offer.update.size} bytes, and a whole model {most}")
        elif not 1 <= offer.episodes <= 2**53:
            self._refuse(name, "its episode count is absurd")
        else:
            if self.progress.takes_late_updates:
                self._trained_in[name] = report.round
            self._uploads.begin(name, offer)
            self._stand_by(name, report)

    def _may_be_late(self, name: str, report: Report) -> bool:
        """Returns whether a late update counts. Each draw allows one, so lateness gives no robot more say."""
        return (
            report.run == self.progress.run
            and 0 < self._clients[name].drawn_round <= report.round <= self.progress.current_round
            and name not in self._verdicts
            and not self.progress.is_done
        )

    def _judge_unawaited(self, name: str, report: Report) -> str:
        """Returns the refusal of a repeated, late or uninvited update, or nothing if it was taken before."""
        client, verdict = self._clients[name], self._verdicts.get(name)
        is_open = self._open is not None and self._is_current(report)
        if verdict and (verdict.offer == report.offer if verdict.offer else is_open):
            return verdict.refusal
        is_included = 0 < report.round == client.included_round
        if report.run != self.progress.run:
            refusal = "its update belongs to another run"
        elif is_included and client.included_sha256 in ("", report.offer and report.offer.update.sha256):
            return ""
        elif is_included or (verdict and is_open):
            refusal = "another update under its name came first"
        elif is_open:
            refusal = f"it is not in the cohort of round {report.round}"
        else:
            refusal = f"its update is for round {report.round}, which is not open"
        self._note(name, refusal)
        return refusal

    def _on_chunk(self, name: str, chunk: Chunk, now: float) -> None:
        is_wanted = name in self._trained_in or self._is_awaited(name, chunk)
        if is_wanted and self._uploads.accept(name, chunk, now):
            self._mark_present(name, "uploading", now)
            self.actions.append(StoreChunk(name, chunk))
            if offer := self._uploads.take_complete(name):
                self.actions.append(Inspect(name, offer))
        else:
            self._peers.hear_unasked(name, chunk, now)

    # A member's part in a round

    def _is_current(self, message: Message) -> bool:
        return (message.run, message.round) == (self.progress.run, self.progress.current_round)

    def _awaits(self, name: str) -> bool:
        return self._open is not None and name in self._open.awaited

    def _is_awaited(self, name: str, message: Message) -> bool:
        return self._awaits(name) and self._is_current(message)

    def _counts_on(self, name: str) -> bool:
        """Returns whether an update of this robot is awaited, arriving or delivered."""
        has_delivered = name in self._verdicts and self._verdicts[name].offer is not None
        return has_delivered or name in self._trained_in or self._awaits(name)

    def _owes_turn(self, name: str) -> bool:
        """Returns whether the robot is to be invited: as a member, to its last turn, or to its own turn."""
        if self.progress.is_done or self._awaits(name):
            return True
        if self._open:
            has_time = self._open.missed_quorums >= _MISSES_BEFORE_OWN_TURNS
        else:
            has_time = self._idle_until is not None and name not in self._verdicts
        return has_time and cohort.needs_own_turn(self._clients[name], self.progress)

    def _refuse(self, name: str, reason: str) -> None:
        self._settle(name, Verdict(refusal=reason))

    def _settle(self, name: str, verdict: Verdict) -> None:
        """Ends a robot's turn: stores its verdict, and then sends its receipt."""
        trained_in = self._trained_in.pop(name, self.progress.current_round)
        if verdict.offer and trained_in < self.progress.current_round:
            verdict = replace(verdict, late_from=trained_in)
        if self._open:
            self._verdicts[name] = verdict
            self._open.awaited.discard(name)
        elif verdict.offer:
            self._verdicts[name], self._idle_until = verdict, None
        else:
            self._verdicts.pop(name, None)
        client = self._edit(name)
        # A refused turn counts too, or a robot that always fails would keep the run from going idle.
        client.turns_due, client.drawn_round = max(0, client.turns_due - 1), 0
        self._uploads.drop(name)
        self._downloads.release(name)
        self._note(name, verdict.refusal)
        self.actions.append(StoreVerdict(name, verdict))
        if name not in self._present:
            return
        if verdict.offer in (None, self._reports[name].offer):
            if client.activity == "uploading":  # It can be drawn again before it says that it is idle.
                client.activity = "idle"
            self._send(name, Receipt(ticket=self._reports[name].ticket, refusal=verdict.refusal))
        else:  # The latest report under this name was not the sender's.
            self._send(name, Poll())

    # A round

    def _advance_round(self, now: float) -> _OpenRound | None:
        """Opens a round or draws it again, if it is time to. Returns the round if it is to be closed now."""
        if not self._open and not self.progress.is_done:
            self._try_to_open(now)
        elif self._open and not self.progress.paused and self._is_due(self._open, now):
            if len(self._offers()) >= cohort.quorum(self.progress.settings, len(self._open.members)):
                return self._open
            self._on_missed_quorum(self._open, now)
        return None

    def _try_to_open(self, now: float) -> None:
        if now < (self._idle_until or 0):
            return
        members = self._draw(self._verdicts.keys(), now)
        if members and all(name in self._present or name in self._verdicts for name in members):
            self._open_round(members, now)
            self._store_cohort()
            self._downloads.enqueue(*members)
        elif not members and self._is_continuous:
            was_idle, self._idle_until = self._idle_until is not None, now + _IDLE_SECONDS
            if not was_idle:
                self._downloads.enqueue(*filter(self._owes_turn, self._present))

    def _draw(self, late: Set[str], now: float) -> tuple[str, ...]:
        """Returns the next cohort, which may hold reconnecting robots, or nothing if no round can be had."""
        progress = self.progress
        if progress.paused or len(self._present) < progress.settings.federation.min_clients:
            self._ready_since = None
            return ()
        if self._ready_since is None:
            self._ready_since = now
        # A restart must not change the draw, so it waits a while for any robot that would be in it.
        grace = _CONTINUOUS_GRACE_SECONDS if self._is_continuous else self._grace_seconds
        names = [*self._present, *(self._expected if now < self._ready_since + grace else ())]
        if self._is_continuous:
            return cohort.draw_on_demand(progress, (self._clients[name] for name in names), late)
        return cohort.draw(progress.settings, progress.current_round, names)

    def _open_round(self, members: tuple[str, ...], now: float) -> None:
        awaited = set(members).difference(self._verdicts)
        self._open = _OpenRound(frozenset(members), awaited, now, now + self._deadline_seconds)

    def _pass_time(self, now: float) -> None:
        if self._open and (self.progress.paused or not self._is_online):
            self._open.deadline += now - self._ticked_at
        self._ticked_at = now

    def _offers(self) -> dict[str, Offer]:
        """Returns the updates that were delivered, in order of name."""
        return {name: verdict.offer for name, verdict in sorted(self._verdicts.items()) if verdict.offer}

    def _is_full(self, round: _OpenRound) -> bool:
        """Returns whether there are as many updates as members. Late updates may fill members' places."""
        return sum(verdict.offer is not None for verdict in self._verdicts.values()) >= len(round.members)

    def _is_due(self, round: _OpenRound, now: float) -> bool:
        if not round.awaited or now >= round.deadline:
            return True
        # A continuous run awaits no member that is gone, nor any once late updates have filled the round.
        is_coming = (
            name in self._present or (name in self._expected and name not in round.started)
            for name in round.awaited
        )
        return self._is_continuous and (self._is_full(round) or not any(is_coming))

    def _on_missed_quorum(self, due: _OpenRound, now: float) -> None:
        """Draws the cohort again after a pause, which grows so that a failing fleet does not spin."""
        if now < (due.redraw_at or 0):
            return
        delivered = self._offers().keys()
        if due.redraw_at is None:
            sizes = len(delivered), len(due.members)
            _log.warning("round %d has no quorum: %d of %d delivered", self.progress.current_round, *sizes)
            due.redraw_at = now + min(2.0 ** min(due.missed_quorums, 32), self._deadline_seconds)
            due.missed_quorums += 1
            self._note_stragglers(due)
            self._store_cohort(lacks_quorum=True)
        elif self._is_continuous and not (delivered or self._trained_in or self._draw(set(), now)):
            self._abandon_round()  # The demand for it has gone with its members.
        elif len(self._present) >= self.progress.settings.federation.min_clients:
            stragglers = due.awaited
            due.members = cohort.redraw(self.progress, self._present, self._verdicts, stragglers)
            due.awaited = set(due.members.difference(delivered))
            due.deadline, due.redraw_at = now + self._deadline_seconds, None
            self._verdicts = {name: each for name, each in self._verdicts.items() if name not in due.awaited}
            for name in stragglers.difference(due.awaited, self._trained_in):
                self._uploads.drop(name)
            self._store_cohort(lacks_quorum=True)
            self._downloads.enqueue(*sorted(due.awaited))

    def _try_to_close(self, due: _OpenRound, now: float) -> None:
        if not self._unmasking:
            self._propose_closing(due, (), now)
            return
        for name in sorted(due.awaited):  # The key holders give one sum, so its robots must be fixed first.
            self._refuse(name, f"it missed the deadline of round {self.progress.current_round}")
        outcome = self._unmasking.advance(self.progress, self._offers(), now)
        for name, reason in outcome.refusals.items():
            self._refuse(name, reason)
        for name, message in self._unmasking.messages(now):
            self.actions.append(Publish(name, encode_message(message)))
        if outcome.responses is not None:
            self._propose_closing(due, outcome.responses, now)

    def _propose_closing(self, due: _OpenRound, responses: tuple[bytes, ...], now: float) -> None:
        """Queues `CloseRound`. It changes no record until `committed`, since a pause may stop the commit."""
        progress, number, clients = self.progress, self.progress.current_round, self._clients
        offers, verdicts = self._offers(), sorted(self._verdicts.items())
        record = RoundRecord(
            round=number,
            cohort=progress.cohort,
            included=tuple(offers),
            refused={name: verdict.refusal for name, verdict in verdicts if not verdict.offer},
            missing=tuple(name for name in progress.cohort if name not in self._verdicts),
            late={name: number - verdict.late_from for name, verdict in verdicts if verdict.late_from},
            bytes_up=sum(client.bytes_up for client in clients.values()) - self._bytes_up,
            bytes_down=sum(client.bytes_down for client in clients.values()) - self._bytes_down,
            seconds=round(now - due.opened_at, 3),
        )
        changed = {name: clients[name] for name in self._changed}
        most_episodes = progress.settings.federation.max_episodes
        for name, offer in offers.items():
            changed[name] = replace(
                clients[name],
                included=clients[name].included + 1,
                included_round=number - record.late.get(name, 0),
                included_sha256=offer.update.sha256,
                own_round=0,
                was_late=name in record.late,
                episodes=max(clients[name].episodes, min(offer.episodes, most_episodes)),
            )
        schedule = cohort.next_schedule(progress, (clients | changed).values(), lost_share(record))
        stored, uploading = list(changed.values()), frozenset(self._trained_in)
        self.actions.append(CloseRound(offers, record, stored, schedule, uploading, responses))

    def _abandon_round(self) -> None:
        for name in self._offers():
            self._note(name, "the run was stopped before the round closed")
        if self._open or self._verdicts or self._trained_in:
            self._trained_in = {}
            self._end_round()
            self._store_cohort()

    def _end_round(self) -> None:
        self._open, self._verdicts = None, {}
        self._ready_since = self._idle_until = None
        self._uploads.clear(keep=self._trained_in)

    def _note_stragglers(self, due: _OpenRound) -> None:
        number = self.progress.closed + 1
        for name in sorted(due.awaited - due.started):
            client = self._clients[name]
            if client.activity in BUSY and self.progress.takes_late_updates:
                continue
            if client.activity != "left" or not client.reason:  # It may have said why it left.
                self._note(name, f"it missed the deadline of round {number} ({client.activity})")

    def _store_cohort(self, *, lacks_quorum: bool = False) -> None:
        members = tuple(sorted(self._open.members)) if self._open else ()
        self.progress = replace(self.progress, cohort=members, lacks_quorum=lacks_quorum)
        for name in self._open.awaited if self._open and self.progress.takes_late_updates else ():
            client = self._edit(name)
            client.drawn_round = client.drawn_round or self.progress.current_round
        self.actions.append(StoreCohort(members, lacks_quorum, dict(self._verdicts), self._take_changed()))

    # A robot's presence and record

    def _edit(self, name: str) -> Client:
        """Returns the robot's record for changing, and sees to it that the record is stored again."""
        self._changed.add(name)
        return self._clients.get(name) or self._clients.setdefault(name, Client(name=name))

    def _take_changed(self) -> list[Client]:
        changed, self._changed = self._changed, set()
        return [self._clients[name] for name in changed]

    def _mark_present(self, name: str, activity: str, now: float) -> None:
        client = self._edit(name)
        if name not in self._present:
            _log.info("%r is present", name)
            if client.activity == "incompatible":  # One side has been upgraded.
                client.reason = ""
        client.activity, self._present[name] = activity, now
        self._expected.pop(name, None)

    def _mark_reconnecting(self, name: str, now: float) -> None:
        self._depart(name, "reconnecting")
        self._expected[name] = now + self._grace_seconds

    def _depart(self, name: str, activity: str) -> None:
        client = self._edit(name)
        if client.activity != activity:
            _log.info("%r is %s", name, "gone" if activity == "left" else activity)
        client.activity = activity
        self._present.pop(name, None)
        self._expected.pop(name, None)

    def _expire(self, now: float) -> None:
        """Gives up on silent robots and their late updates, and polls the robots that are still expected."""
        self._expire_at = now + _EXPIRY_SECONDS
        for name in [name for name, heard_at in self._present.items() if now - heard_at > _SILENCE_SECONDS]:
            self._mark_reconnecting(name, now)
        for name in [name for name, until in self._expected.items() if now >= until]:
            self._depart(name, "lost")
        for name in [name for name in self._trained_in if self._clients[name].activity in DEPARTED]:
            del self._trained_in[name]
            self._uploads.drop(name)
        for name in self._expected:
            self._send(name, Poll())

    def _record_report(self, name: str, report: Report) -> None:
        client = self._edit(name)
        if is_new_step := name not in self._present or self._reports[name].ticket != report.ticket:
            self._uploads.renew(name)
        if has_new_data := report.revision not in ("", client.revision):
            client.revision = report.revision
            client.turns_due, client.own_round = cohort.TURNS_FOR_NEW_DATA, 0
        if has_new_data or (is_new_step and client.turns_due):
            self._idle_until = None
        self._reports[name] = report
        self._record_health(client, report)

    def _record_health(self, client: Client, report: Report) -> None:
        health, age = report.health, report.health.bundle_seconds
        client.bundle_at = None if age is None else round(client.seen_at - age)
        client.held_out, client.successes = health.episodes, min(health.successes, health.episodes)
        faults = health.faults
        if report.problem == "data":
            faults |= {"data_unreadable"}
        for fault in sorted(faults - client.faults):
            _log.warning("%r: %s", client.name, FAULTS[fault])
        client.faults = faults

    def _record_own_turn(self, name: str, report: Report) -> None:
        if self._is_current(report):
            self._edit(name).own_round = report.round

    def _note(self, name: str, reason: str) -> None:
        """Records why the robot's turn does not count or, with no reason, that it does."""
        if reason:
            _log.warning("round %d: %r is left out: %s", self.progress.closed + 1, name, reason)
        self._edit(name).reason = reason

    def _warn(self, name: str, reason: str) -> None:
        """Records a fault of the robot's that belongs to no round. A repeat is not logged."""
        if self._edit(name).reason != reason:
            _log.warning("%r: %s", name, reason)
        self._edit(name).reason = reason

    # Sending

    def _pace_transfers(self, now: float) -> None:
        """Polls the robots that may start fetching, and asks for the next chunks of updates."""
        for name in self._downloads.take_lapsed(now):
            if self._clients[name].activity == "idle":  # The poll or the invitation was lost.
                self._downloads.enqueue(name)
        while waiting := self._downloads.take_next():
            if self._owes_turn(waiting) and waiting in self._present:
                self._downloads.hold(waiting, now)
                self._send(waiting, Poll())
        for name, want in self._uploads.wants(now):
            self._send(name, want)

    def _stand_by(self, name: str, report: Report) -> None:
        self._send(name, Standby(ticket=report.ticket, continuous=self._is_continuous))

    def _send(self, name: str | None, message: Message) -> None:
        """Sends a message as one of this run and round, to one robot or else to all."""
        run, number = self.progress.run, self.progress.current_round
        self._publish(name, encode_message(replace(message, run=run, round=number)))

    def _publish(self, name: str | None, payload: bytes) -> None:
        if name is not None:
            self._edit(name).bytes_down += len(payload)
        self.actions.append(Publish(name, payload))


def after_rollback(clients: Iterable[Client]) -> list[Client]:
    """Returns the robots' records once an earlier model is brought back, which is done with no machine.

    Updates that are on their way, and the robots' own turns, came from the model that is given up.
    """
    return [replace(client, drawn_round=0, own_round=0) for client in clients]


def _explain(problem: str) -> str:
    return f"{PROBLEMS.get(problem, PROBLEMS['error'])}; see its log"
