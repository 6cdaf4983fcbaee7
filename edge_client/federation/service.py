"""Hosts a robot's state machine: gives it events, and carries out its actions."""

import logging
import time
from collections.abc import Callable

from edge_client.federation.conditions import Conditions
from edge_client.federation.machine import (
    Action,
    Fail,
    LogReceipt,
    LogSilence,
    Participant,
    Recall,
    Send,
    TakeTurn,
)
from edge_client.federation.store import ClientStore, Stored, TurnRecord, warn_if_behind
from edge_client.turn import UnfitError
from shared.privacy.accounting import require_accounting
from shared.protocol.framing import MalformedError
from shared.protocol.messages import Invite, OtherProtocolError, encode_message, parse_from_coordinator
from shared.protocol.transfer.chunks import describe
from shared.times import local_time
from shared.weights import layers_of

_log = logging.getLogger(__name__)


class Service:
    """The host of a `Participant`, which connects it to the store and to the callbacks that it is given.

    Whoever supplies `start_turn` must call `end_turn` once that turn is stored or dropped.
    """

    def __init__(
        self,
        store: ClientStore,
        pinned: frozenset[str],
        participant: Participant,
        *,
        clock: Callable[[], float],
        publish: Callable[[bytes], None],
        start_turn: Callable[[TakeTurn], None],
    ) -> None:
        self.participant = participant
        self._store, self._pinned, self._clock = store, pinned, clock
        self._publish, self._start_turn = publish, start_turn
        self._last_refusal = self._checked_run = ""

    def resume(self) -> None:
        """Offers the stored update if it can still count as a late one, in case it was never received."""
        record = self._store.latest
        if record is None or not record.settings.federation.continuous or record.is_last or record.seals:
            return
        if not self._store.safeguards.objection(record.settings) and (stored := self._load_unpinned(record)):
            self.participant.resume(record.run, record.round)
            self._submit(stored)

    def connect(self) -> None:
        self.participant.connect(self._clock())
        self.tick()

    def disconnect(self) -> None:
        self.participant.contact.doubt(self._clock())

    def observe(self, conditions: Conditions) -> None:
        self.participant.observe(conditions, self._clock())

    def receive(self, payload: bytes) -> None:
        try:
            message = parse_from_coordinator(payload)
        except OtherProtocolError as error:
            self.participant.contact.hear_other_protocol(error)
            return
        except MalformedError as error:
            if str(error) != self._last_refusal:  # A repeat would only flood the log.
                _log.warning("a message from the coordinator was refused: %s", error)
            self._last_refusal = str(error)
            return
        self.participant.receive(message, self._clock())
        self.tick()

    def end_turn(self, stored: Stored | None) -> None:
        if stored is None:
            self.participant.decline("diverged", self._clock())
        else:
            self._submit(stored)
        self.tick()

    def leave(self, problem: str = "") -> None:
        self.participant.leave(problem, self._clock())
        self.tick()

    def tick(self) -> None:
        self._run_actions()
        self.participant.tick(self._clock())
        self._run_actions()

    def _run_actions(self) -> None:
        while action := self.participant.next_action():
            self._run(action)

    def _run(self, action: Action) -> None:
        match action:
            case Send(message):
                self._publish(encode_message(message))
            case Recall(invite):
                self._recall(invite)
            case TakeTurn():
                self._start_turn(action)
            case LogSilence(seconds):
                since = local_time(time.time() - seconds)
                _log.warning("the coordinator is away: no answer since %s (is it serving this fleet?)", since)
            case LogReceipt(run, number, refusal):
                outcome = {"event": "refused", "reason": refusal} if refusal else {"event": "acknowledged"}
                self._store.log_sent(run=run, round=number, **outcome)
            case Fail(error):
                raise error

    def _recall(self, invite: Invite) -> None:
        if invite.run != self._checked_run:
            self._checked_run = invite.run
            warn_if_behind(self._store, self._pinned, invite)
        if objection := self._store.safeguards.objection(invite.settings):
            raise UnfitError(objection, "privacy")
        if invite.settings.privacy.noise:
            require_accounting()  # Its absence should show now, and not after a turn of training.
        if stored := self._stored_turn(invite):
            self._submit(stored)
        elif invite.is_last or self._store.safeguards.can_afford(invite.settings):
            self.participant.fetch(invite, self._clock())
        else:
            self._decline_for_budget(invite.round)

    def _decline_for_budget(self, round_number: int) -> None:
        """Declines a turn but stays in the run, whose last turn sends nothing and brings the final model."""
        _log.warning(
            "round %d: the privacy budget does not cover this turn, so nothing is sent", round_number
        )
        self.participant.decline("budget", self._clock())

    def _stored_turn(self, invite: Invite) -> Stored | None:
        """Returns the stored turn if it is the one that the invitation asks for, and may still be sent."""
        record = self._store.latest
        if (
            record is None
            or (record.run, record.round, record.is_last) != (invite.run, invite.round, invite.is_last)
            or record.model_sha256 != invite.model.sha256
            or (record.is_last and invite.settings.federation.continuous)  # The data may have changed since.
        ):
            return None
        is_masked_as_asked = record.settings == invite.settings and self._store.safeguards.has_signed(
            record.seals
        )
        is_secure = record.seals or invite.settings.privacy.keyholders
        if is_secure and not (record.is_last or is_masked_as_asked):
            return None
        return self._load_unpinned(record)

    def _load_unpinned(self, record: TurnRecord) -> Stored | None:
        """Returns the stored turn, unless it would send a layer that is pinned now or a pin names no layer.

        In both cases the robot takes the turn again, which applies and checks the pins.
        """
        stored = self._store.load(record.run) if self._pinned.isdisjoint(record.layers) else None
        return stored if stored and self._pinned.issubset(layers_of(stored.private.weights)) else None

    def _submit(self, stored: Stored) -> None:
        record = stored.record
        if record.is_last:
            self.participant.finish(self._clock())
            return
        update = describe(stored.payload)
        if not self._store.safeguards.charge(record.settings, update.sha256):
            self._decline_for_budget(record.round)
            return
        epsilon = self._store.safeguards.epsilon_spent() if record.settings.privacy.noise else None
        self._store.log_sent(
            run=record.run,
            round=record.round,
            event="offered",
            layers=record.layers,
            withheld=[layer for layer in layers_of(stored.private.weights) if layer not in record.layers],
            episodes=record.episodes,
            bytes=update.size,
            sha256=update.sha256,
            **({"masked": True, "epsilon": epsilon} if record.seals else {}),
        )
        self.participant.offer(stored.payload, record.episodes, self._clock(), record.seals)
