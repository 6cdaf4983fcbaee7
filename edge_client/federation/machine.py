"""The state machine of a robot in a run. It does no I/O but logging, and it is given the time.

Theory of operation
-------------------
The host, `join.Service`, calls a method of `Participant` for each event: a message, a tick of the clock,
a change in the robot's conditions, or the end of some work. Nothing else changes the machine. The host then
goes through the `actions` that the event queued, sending each message and carrying out each request. If the
robot cannot take part, the event raises an error, and the host answers with `leave`.

The robot reports each change of activity, and repeats the report until the coordinator answers. Each activity
gets a new ticket, so an answer with any other ticket is stale and is ignored. A turn is stored before it is
offered. A robot that restarts therefore begins as idle, and offers the stored update when it is invited
again.

    idle      --an invitation--> fetching
    idle      --an invitation to the turn that is stored--> uploading, or finished if it is the last turn
    idle      --an invitation that the privacy budget does not cover--> declined
    fetching  --the model is complete and matches its hash--> training
    fetching  --the round closes, the model is damaged, or the robot may no longer train--> idle
    training  --the turn is stored--> uploading, or finished if it is the last turn
    training  --training diverges--> declined
    uploading --a receipt--> idle
    declined  --a receipt--> idle
    finished  --a receipt, or a few seconds of silence--> over, unless the robot stays
    finished  --the run goes on, or the data changes in a continuous run--> idle
    any       --a stop, an error, a dismissal, or another robot with this name--> left

An idle robot that may not train reports itself as unavailable. Whether the coordinator is there at all is
tracked apart from the activity, by `Contact`.
"""

import logging
import math
import time
from collections import deque
from typing import NamedTuple

from msgspec.structs import replace

from edge_client.federation.conditions import Conditions
from edge_client.federation.store import TurnRecord
from edge_client.turn import UnfitError
from shared.errors import BrokerError
from shared.protocol.messages import (
    AWAY,
    HEARTBEAT_SECONDS,
    Activity,
    Announcement,
    Answer,
    Chunk,
    Dismissal,
    FromCoordinator,
    Invite,
    Message,
    Offer,
    OtherProtocolError,
    Poll,
    Receipt,
    Report,
    Seal,
    Standby,
    Want,
    is_same_process,
    quoted,
)
from shared.protocol.transfer import LEAST_PATIENCE_SECONDS, Download, Peer, chunks_for, describe
from shared.times import local_time

_RECEIPT_SECONDS = 5.0  # between reports while a receipt is awaited, in case it was lost
_LAST_RECEIPT_SECONDS = 5.0  # how long a robot that has finished waits for its receipt
_PATIENCE_SECONDS = 15.0  # without an answer, before the coordinator counts as away
_PATIENCE_IN_DOUBT_SECONDS = 3.0  # the same, after its will or a lost connection
_REMINDER_SECONDS = 3600.0
_NAME_TAKEN = (
    "another robot was in the run under this name first; give this one its own name, and it keeps its state"
)

_log = logging.getLogger(__name__)


class Recall(NamedTuple):
    """A request to look for this turn in the store.

    The host answers with `offer` or `finish` if the turn is there, and otherwise with `fetch` or `decline`.
    """

    invite: Invite


class TakeTurn(NamedTuple):
    """A request to train. When training ends, the host answers with `offer`, `finish` or `decline`."""

    invite: Invite
    download: bytes


class LogReceipt(NamedTuple):
    """A request to note in `sent.jsonl` that an update was acknowledged or refused."""

    run: str
    round: int
    refusal: str


class Participant:
    """The activity of one robot, and all its transitions."""

    def __init__(self, first_ticket: int, *, stay: bool = False) -> None:
        """The first ticket should be random, so that no process repeats the tickets of an earlier one."""
        self.actions: deque[Message | Recall | TakeTurn | LogReceipt] = deque()
        self.activity: Activity = "idle"
        self.is_over = False
        self.contact = Contact()
        self._stay = stay
        self._conditions, self._revision_in_turn = Conditions(), ""
        self._is_continuous = False
        self._run, self._round = "", 0  # of the latest turn that it was asked to take
        self._ticket = first_ticket
        self._invite: Invite | None = None
        self._coordinator = Peer(may_join=True)  # The coordinator knows whether its broker allows that.
        self._download: Download | None = None
        self._offer: Offer | None = None
        self._payload = b""
        self._problem = ""
        self._report_at = self._give_up_at = math.inf
        self._retry_seconds = LEAST_PATIENCE_SECONDS

    @property
    def is_ending(self) -> bool:
        """Whether the robot has finished, and will be over within seconds even if no receipt comes."""
        return self._give_up_at < math.inf

    def connect(self, now: float) -> None:
        self._retry_seconds = LEAST_PATIENCE_SECONDS
        self._report(now)
        self._coordinator.interrupt()

    def observe(self, conditions: Conditions, now: float) -> None:
        before, self._conditions = self._conditions, conditions
        has_new_data = self._is_continuous and conditions.revision != before.revision
        if conditions.may_train != before.may_train:
            _log.info("the robot may train now" if conditions.may_train else "the robot may not train now")
            if self.activity in ("idle", "fetching"):
                self._become_idle(now)
        elif has_new_data and self.activity == "finished":
            self._become_idle(now)
        elif has_new_data or conditions.health.faults != before.health.faults:
            self._report(now)

    def receive(self, message: FromCoordinator, now: float) -> None:
        self.contact.hear(message, now)
        if isinstance(message, Dismissal):
            raise BrokerError("the coordinator says that this robot's access was revoked")
        if isinstance(message, Answer):
            if message.ticket == self._ticket:
                self._on_answer(message, now)
        elif isinstance(message, Chunk):
            self._on_chunk(message, now)
        elif isinstance(message, Want):
            if self._offer and message.sha256 == self._offer.update.sha256:
                self.actions.extend(chunks_for(message, self._payload))
        else:  # a poll or an announcement
            if isinstance(message, Announcement):
                self._coordinator.interrupt()
            newcomer = message.newcomer if isinstance(message, Poll) else None
            is_other = newcomer is not None and not is_same_process(newcomer, self._ticket)
            self._retry_seconds = LEAST_PATIENCE_SECONDS
            self._report(now, outlived=newcomer if is_other else None)

    def tick(self, now: float) -> None:
        self.contact.tick(now)
        if now >= self._give_up_at:
            self.is_over = True
        if now >= self._report_at:
            self._report(now)
        if self._download and (want := self._download.ask(now)):
            self.actions.append(replace(want, run=self._run, round=self._round))

    def fetch(self, invite: Invite, now: float) -> None:
        self._become("fetching")  # No report is needed, since the first `Want` tells the coordinator.
        self._download = Download(invite.download, self._coordinator)
        self._report_at = now + HEARTBEAT_SECONDS

    def resume(self, run: str, round_number: int) -> None:
        """Sets the run and round of the next offer, whose turn an earlier process took."""
        self._run, self._round = run, round_number

    def offer(self, payload: bytes, episodes: int, now: float, seals: tuple[Seal, ...] = ()) -> None:
        self._become("uploading")
        self._payload, self._offer = payload, Offer(describe(payload), episodes, seals)
        self._report(now)

    def decline(self, problem: str, now: float) -> None:
        self._become("declined")
        self._problem = problem
        self._report(now)

    def finish(self, now: float) -> None:
        if self._is_continuous and self._conditions.revision != self._revision_in_turn:
            self._become_idle(now)  # The data changed while the robot trained.
            return
        self._become("finished")
        if not self._stay and not self._is_continuous:
            self._give_up_at = now + _LAST_RECEIPT_SECONDS
        self._report(now)

    def leave(self, problem: str, now: float) -> None:
        self.actions.clear()
        self._become("left")
        self._problem = problem
        self._report(now)

    def _on_answer(self, answer: Answer, now: float) -> None:
        awaits_receipt = self.activity in ("uploading", "declined", "finished")
        self._retry_seconds = LEAST_PATIENCE_SECONDS
        self._report_at = now + (_RECEIPT_SECONDS if awaits_receipt else HEARTBEAT_SECONDS)
        if isinstance(answer, Invite | Standby) and self._is_continuous != _is_continuous(answer):
            self._is_continuous, self._report_at = not self._is_continuous, now
        if isinstance(answer, Standby) and answer.name_taken:
            raise UnfitError(_NAME_TAKEN, "name")
        if isinstance(answer, Receipt) and awaits_receipt:
            self._on_receipt(answer, now)
        elif isinstance(answer, Invite) and self.activity in ("idle", "fetching"):
            if self.activity == "idle" or not self._invite or _turn_of(self._invite) != _turn_of(answer):
                self._invite, self._run, self._round = answer, answer.run, answer.round
                self.actions.append(Recall(answer))
        elif self.activity == "fetching":  # The round has closed without this robot.
            self._become_idle(now)

    def _on_receipt(self, receipt: Receipt, now: float) -> None:
        if self.activity == "finished" and not receipt.refusal:
            self.is_over, self._report_at = not self._stay, now + HEARTBEAT_SECONDS
            return
        if self.activity == "uploading":
            if receipt.refusal:
                _log.warning("round %d: the update was refused: %s", self._round, quoted(receipt.refusal))
            self.actions.append(LogReceipt(self._run, self._round, receipt.refusal))
        self._become_idle(now)

    def _on_chunk(self, chunk: Chunk, now: float) -> None:
        if not (self._invite and self._download):
            self._coordinator.note_unasked(chunk, now)
            return
        if model := self._download.accept(chunk, now):
            self._become("training")
            self._revision_in_turn = self._conditions.revision
            self._report(now)
            self.actions.append(TakeTurn(self._invite, model))
        elif self._download.was_damaged:
            _log.warning("round %d: the model does not match its hash, so it is dropped", self._invite.round)
            self._become("idle")
            self._report_at = now + LEAST_PATIENCE_SECONDS

    def _become_idle(self, now: float) -> None:
        self._become("idle")
        self._report(now)

    def _become(self, activity: Activity) -> None:
        self.activity, self._ticket, self._retry_seconds = activity, self._ticket + 1, LEAST_PATIENCE_SECONDS
        self._download, self._offer, self._payload, self._problem = None, None, b"", ""
        self._give_up_at = math.inf

    def _report(self, now: float, outlived: int | None = None) -> None:
        is_unavailable = self.activity == "idle" and not self._conditions.may_train
        report = Report(
            run=self._run,
            round=self._round,
            ticket=self._ticket,
            activity="unavailable" if is_unavailable else self.activity,
            offer=self._offer,
            problem=self._problem,
            revision=self._conditions.revision if self._is_continuous else "",
            health=self._conditions.health,
            outlived=outlived,
        )
        if report.activity != "left":
            self.contact.await_answer(now)
        self.actions.append(report)
        self._report_at = now + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, HEARTBEAT_SECONDS)


def _turn_of(invite: Invite) -> tuple[object, ...]:
    return invite.run, invite.round, invite.download, invite.settings, invite.is_last


def _is_continuous(answer: Invite | Standby) -> bool:
    return answer.settings.federation.continuous if isinstance(answer, Invite) else answer.continuous


class Contact:
    """A robot's knowledge of whether its coordinator is there.

    An announcement does not show that it is, since the broker retains announcements. Its will does not show
    that it is gone, since that may come from an earlier process. Only a report without an answer shows that.
    """

    def __init__(self) -> None:
        self._announced: Announcement | None = None
        self._heard_at: float | None = None  # the time of the first tick, until the coordinator is heard
        self._was_answered = self._is_away = False
        self._warn_at = math.inf
        self._mismatch: OtherProtocolError | None = None  # while the coordinator speaks another protocol

    def is_run_over(self, last: TurnRecord) -> bool:
        """Returns whether no coordinator has answered, or announced that the run goes on after `last`."""
        if self._was_answered or self._mismatch:
            return False
        if (announced := self._announced) is None:
            return not last.settings.federation.continuous
        return (announced.run, announced.round, announced.state) == (last.run, last.round, "done")

    def await_answer(self, now: float) -> None:
        if not self._is_away:
            self._warn_at = min(self._warn_at, now + _PATIENCE_SECONDS)

    def doubt(self, now: float) -> None:
        """Shortens the wait for an answer, after a sign that the coordinator may be gone."""
        if self._was_answered and not self._is_away:
            self._warn_at = min(self._warn_at, now + _PATIENCE_IN_DOUBT_SECONDS)
        self.await_answer(now)

    def hear_other_protocol(self, error: OtherProtocolError) -> None:
        """Logs once which side to upgrade. No warning that the coordinator is away follows it."""
        if not self._mismatch or self._mismatch.is_peer_older != error.is_peer_older:
            advice = error.advice("the coordinator", "this robot")
            _log.warning("%s; until then the robot waits, and keeps its state", advice)
        self._mismatch, self._is_away, self._warn_at = error, True, math.inf

    def hear(self, message: FromCoordinator, now: float) -> None:
        self._mismatch = None
        if not isinstance(message, Announcement):
            if self._is_away:
                _log.info("the coordinator is back")
            self._heard_at, self._was_answered, self._is_away, self._warn_at = now, True, False, math.inf
        elif message.state == AWAY:
            self.doubt(now)
        else:
            self._announced = message

    def tick(self, now: float) -> None:
        if self._heard_at is None:
            self._heard_at = now
        if now >= self._warn_at:
            self._is_away, self._warn_at = True, now + _REMINDER_SECONDS
            since = local_time(time.time() - (now - self._heard_at))
            _log.warning("the coordinator is away: no answer since %s (is it serving this fleet?)", since)
