"""A client's state machine. Its methods are the events, and only they change it. It does no I/O but logging.

    idle --invite--> fetching --whole and checked--> training --committed--> uploading --receipt--> idle
    idle --invite to the turn that is stored--> uploading
    idle --invite beyond its privacy budget--> declined
    training --diverged--> declined --receipt--> idle
    training --the last turn is committed--> finished --receipt, or silence--> over
    any --a stop, an error, a dismissal, or a need that it lacks--> left

The client reports each step, and repeats the report until it is answered. Each step has a new ticket, and an
answer to any other ticket is stale.
"""

import logging
from collections import deque

from msgspec.structs import replace

from edge_client.federation.actions import Action, Fail, LogReceipt, Recall, Send, TakeTurn
from shared.errors import BrokerError, MissingError
from shared.protocol.capabilities import needs_of
from shared.protocol.download import Download
from shared.protocol.framing import quoted
from shared.protocol.messages import (
    HEARTBEAT_SECONDS,
    Activity,
    Announcement,
    Answer,
    Chunk,
    Dismissal,
    FromCoordinator,
    Invite,
    Offer,
    Receipt,
    Report,
    Seal,
    Standby,
    Want,
)
from shared.protocol.peer import Peer
from shared.protocol.problems import explain_lack
from shared.protocol.transfer import LEAST_PATIENCE_SECONDS, chunks_for, describe

_RECEIPT_SECONDS = 5.0  # between reports while a receipt is awaited, in case it was lost
_FAREWELL_SECONDS = 5.0

_log = logging.getLogger(__name__)


class Participant:
    def __init__(self, first_ticket: int, capabilities: tuple[str, ...]) -> None:
        """A process must not use its predecessor's tickets, so the first should be random."""
        self._actions: deque[Action] = deque()
        self.activity: Activity = "idle"
        self.was_answered = self.is_over = False
        self._capabilities = capabilities
        self._lacks: tuple[str, ...] = ()
        self._run, self._round = "", 0  # of the latest turn that it was asked to take
        self._ticket = first_ticket
        self._invite: Invite | None = None
        self._coordinator = Peer()
        self._download: Download | None = None
        self._offer: Offer | None = None
        self._payload = b""
        self._problem = ""
        self._report_at = self._give_up_at = float("inf")
        self._patience = LEAST_PATIENCE_SECONDS

    def next_action(self) -> Action | None:
        return self._actions.popleft() if self._actions else None

    def connect(self, now: float) -> None:
        self._patience = LEAST_PATIENCE_SECONDS
        self._report(now)
        self._coordinator.interrupt()

    def receive(self, message: FromCoordinator, now: float) -> None:
        if isinstance(message, Dismissal):
            self._actions.append(
                Fail(BrokerError("the coordinator says that this robot's access was revoked"))
            )
        elif isinstance(message, Answer):
            self.was_answered = True
            if message.ticket == self._ticket:
                self._on_answer(message, now)
        elif isinstance(message, Chunk):
            self._on_chunk(message, now)
        elif isinstance(message, Want):
            if self._offer and message.sha256 == self._offer.update.sha256:
                self._actions.extend(map(Send, chunks_for(message, self._payload)))
        else:  # a poll or an announcement
            if isinstance(message, Announcement):
                self._coordinator.interrupt()
            self._patience = LEAST_PATIENCE_SECONDS
            self._report(now)

    def tick(self, now: float) -> None:
        if now >= self._give_up_at:
            self.is_over = True
        if now >= self._report_at:
            self._report(now)
        for want in self._download.wants(now) if self._download else ():
            self._actions.append(Send(replace(want, run=self._run, round=self._round)))

    def fetch(self, invite: Invite, now: float) -> None:
        self._become("fetching")  # The first `Want` says so.
        self._download, self._report_at = (
            Download(invite.download, self._coordinator),
            now + HEARTBEAT_SECONDS,
        )

    def offer(self, payload: bytes, episodes: int, now: float, seals: tuple[Seal, ...] = ()) -> None:
        self._become("uploading")
        self._payload, self._offer = payload, Offer(describe(payload), episodes, seals)
        self._report(now)

    def decline(self, problem: str, now: float) -> None:
        self._become("declined")
        self._problem = problem
        self._report(now)

    def finish(self, now: float) -> None:
        self._become("finished")
        self._give_up_at = now + _FAREWELL_SECONDS
        self._report(now)

    def leave(self, problem: str, now: float) -> None:
        self._actions.clear()
        self._become("left")
        self._problem = problem
        self._report(now)

    def _on_answer(self, answer: Answer, now: float) -> None:
        awaits_receipt = self.activity in ("uploading", "declined", "finished")
        self._patience = LEAST_PATIENCE_SECONDS
        self._report_at = now + (_RECEIPT_SECONDS if awaits_receipt else HEARTBEAT_SECONDS)
        if lacks := tuple(need for need in _needs_in(answer) if need not in self._capabilities):
            self._run, self._round, self._lacks = answer.run, answer.round, lacks
            self._actions.append(Fail(MissingError(f"this robot {explain_lack(lacks)}; upgrade edgenavi")))
        elif isinstance(answer, Receipt) and awaits_receipt:
            self._on_receipt(answer, now)
        elif isinstance(answer, Invite) and self.activity in ("idle", "fetching"):
            if self.activity == "idle" or not self._is_fetching(answer):
                self._invite, self._run, self._round = answer, answer.run, answer.round
                self._actions.append(Recall(answer))
        elif self.activity == "fetching":  # The round has closed without us.
            self._rest(now)

    def _on_receipt(self, receipt: Receipt, now: float) -> None:
        if self.activity == "finished" and not receipt.refusal:
            self.is_over = True
            return
        if self._invite and self.activity == "uploading":
            if receipt.refusal:
                _log.warning(
                    "round %d: the update was refused: %s", self._invite.round, quoted(receipt.refusal)
                )
            self._actions.append(LogReceipt(self._invite, receipt.refusal))
        self._rest(now)

    def _on_chunk(self, chunk: Chunk, now: float) -> None:
        if not (self._invite and self._download):
            return
        if model := self._download.accept(chunk, now):
            self._become("training")
            self._report(now)
            self._actions.append(TakeTurn(self._invite, model))
        elif self._download.was_damaged:
            _log.warning("round %d: the model does not match its hash, so it is dropped", self._invite.round)
            self._become("idle")
            self._report_at = now + LEAST_PATIENCE_SECONDS

    def _is_fetching(self, invite: Invite) -> bool:
        ours = self._invite
        return ours is not None and all(
            getattr(ours, part) == getattr(invite, part) for part in ("run", "round", "download", "settings")
        )

    def _rest(self, now: float) -> None:
        self._become("idle")
        self._report(now)

    def _become(self, activity: Activity) -> None:
        self.activity, self._ticket, self._patience = activity, self._ticket + 1, LEAST_PATIENCE_SECONDS
        self._download, self._offer, self._payload, self._problem = None, None, b"", ""
        self._give_up_at = float("inf")

    def _report(self, now: float) -> None:
        report = Report(
            run=self._run,
            round=self._round,
            ticket=self._ticket,
            activity=self.activity,
            offer=self._offer,
            problem=self._problem,
            capabilities=self._capabilities,
            lacks=self._lacks,
        )
        self._actions.append(Send(report))
        self._report_at = now + self._patience
        self._patience = min(2 * self._patience, HEARTBEAT_SECONDS)


def _needs_in(answer: Answer) -> tuple[str, ...]:
    if isinstance(answer, Invite):
        return needs_of(answer.settings)
    return answer.needs if isinstance(answer, Standby) else ()
