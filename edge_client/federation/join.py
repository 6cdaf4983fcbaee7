"""Takes part in a run as one robot: connects the broker, the store, the state machine and training."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path

from edge_client.federation.conditions import Conditions, ConditionSource, Watcher
from edge_client.federation.machine import LogReceipt, Participant, Recall, TakeTurn
from edge_client.federation.store import ClientStore, Stored, TurnRecord, open_guarded_store, warn_if_behind
from edge_client.federation.turns import Trainer, take_turn
from edge_client.federation.words import withheld_word_layers
from edge_client.turn import Learner, Trained, Turn, UnfitError, problem_of
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Disconnected, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.mqtt.topics import DEFAULT_FLEET, Topics, check_name
from shared.privacy.accounting import gives_privacy, require_accounting
from shared.privacy.keyholder_file import KeyHolderFile
from shared.protocol.messages import (
    Invite,
    MalformedError,
    Message,
    OtherProtocolError,
    Will,
    encode_message,
    parse_from_coordinator,
)
from shared.protocol.transfer import describe
from shared.storage import lock_folder
from shared.weights import layers_of

FIRST_ANSWER_SECONDS = 20.0
_WAKE_SECONDS = 0.5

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
        shares_words: bool = False,
    ) -> None:
        self.participant, self._shares_words = participant, shares_words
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
        while self.participant.actions:
            match action := self.participant.actions.popleft():
                case Message():
                    self._publish(encode_message(action))
                case Recall(invite):
                    self._recall(invite)
                case TakeTurn():
                    self._start_turn(action)
                case LogReceipt(run, number, reason):
                    outcome = {"event": "refused", "reason": reason} if reason else {"event": "acknowledged"}
                    self._store.log_sent(run=run, round=number, **outcome)

    def _recall(self, invite: Invite) -> None:
        if invite.run != self._checked_run:
            self._checked_run = invite.run
            warn_if_behind(self._store, self._pinned, invite)
        if objection := self._store.safeguards.objection(invite.settings):
            raise UnfitError(objection, "privacy")
        if gives_privacy(invite.settings.privacy.noise):
            require_accounting()  # Its absence should show now, and not after a turn of training.
        if stored := self._stored_turn(invite):
            self._submit(stored)
        elif invite.is_last or self._store.safeguards.can_afford(invite.settings):
            self.participant.fetch(invite, self._clock())
        else:
            self._decline_for_budget(invite.round)

    def _decline_for_budget(self, number: int) -> None:
        """Declines a turn but stays in the run, whose last turn sends nothing and brings the final model."""
        _log.warning("round %d: the privacy budget does not cover this turn, so nothing is sent", number)
        self.participant.decline("budget", self._clock())

    def _stored_turn(self, invite: Invite) -> Stored | None:
        """Returns the stored turn if it is the one that the invitation asks for, and may still be sent."""
        record, safeguards = self._store.latest, self._store.safeguards
        if (
            record is None
            or (record.run, record.round, record.is_last) != (invite.run, invite.round, invite.is_last)
            or record.model_sha256 != invite.model.sha256
            or (record.is_last and invite.settings.federation.continuous)  # The data may have changed since.
        ):
            return None
        is_masked = (record.seals or invite.settings.privacy.keyholders) and not record.is_last
        if is_masked and not (record.settings == invite.settings and safeguards.has_signed(record.seals)):
            return None
        return self._load_unpinned(record)

    def _load_unpinned(self, record: TurnRecord) -> Stored | None:
        """Returns the stored turn, unless it would send a layer that is withheld now or a pin names no layer.

        In both cases the robot takes the turn again, which applies and checks the pins.
        """
        withheld = self._pinned | withheld_word_layers(record.settings, self._shares_words)
        stored = self._store.load(record.run) if withheld.isdisjoint(record.layers) else None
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
        is_accounted = gives_privacy(record.settings.privacy.noise)
        epsilon = self._store.safeguards.epsilon_spent() if is_accounted else None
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


def join(
    address: Address,
    credentials: Credentials,
    *,
    fleet: str = DEFAULT_FLEET,
    name: str,
    state: Path,
    learner: Learner,
    pinned: Collection[str] = (),
    shares_words: bool = False,
    admissions: Sequence[KeyHolderFile] = (),
    epsilon: float | None = None,
    stay: bool = False,
    conditions: ConditionSource | None = None,
    stop: threading.Event | None = None,
    on_start: Callable[[], None] = lambda: None,
    on_turn: Callable[[Turn, Trained], None] | None = None,
    gate: AbstractContextManager[object] | None = None,
    keepalive: int = 30,
    guards_restores: bool = True,
) -> bool:
    """Returns True once the robot's last turn is stored, or False once `stop` is set.

    A robot that is to `stay` returns only at `stop`. `on_start` is called once the state folder is locked,
    and `on_turn` is called on the training thread after each turn is stored. A turn holds `gate` while it has
    weights in memory, so robots in one process can share a semaphore that bounds their memory.

    Layers that have a row for each word are sent only if the robot `shares_words`.
    """
    topics, stop, gate = Topics(fleet), stop or threading.Event(), gate or nullcontext()
    outward, inward = topics.from_client(check_name(name)), [topics.announcement, topics.to_client(name)]
    will = outward, encode_message(Will())
    link = Link(address, credentials, name=name, subscriptions=inward, will=will, keepalive=keepalive)
    with lock_folder(state):
        with gate:
            store = open_guarded_store(state, pinned) if guards_restores else ClientStore(state)
        pins = store.add_pins(pinned)
        store.safeguards.adopt(admissions, epsilon)
        _log.info("joining fleet %r on %s as %r", fleet, address, name)
        if store.latest and store.latest.client != name:
            _log.warning("%s holds the state of %r, which goes on as %r", state, store.latest.client, name)
        if pins:
            _log.info("these layers are pinned, so they are never sent: %s", ", ".join(sorted(pins)))
        on_start()
        take = partial(take_turn, store, learner, name, pins, shares_words=shares_words)
        trainer = Trainer(store, take, gate=gate, on_turn=on_turn, wake=link.wake)
        service = Service(
            store,
            pins,
            Participant(secrets.randbits(48), stay=stay),
            clock=time.monotonic,
            publish=partial(link.publish, outward),
            start_turn=trainer.start,
            shares_words=shares_words,
        )
        last = store.latest if store.latest and store.latest.is_last and not stay else None
        with Watcher(conditions, state) as watcher, link:
            try:
                return _take_part(link, service, trainer, watcher, stop, last)
            except Exception as error:
                service.leave(problem_of(error))
                trainer.cancel()
                trainer.wait()  # Torch would abort, and hide the error, if Python shut down under a turn.
                raise
            finally:
                trainer.cancel()


def _take_part(
    link: Link,
    service: Service,
    trainer: Trainer,
    watcher: Watcher,
    stop: threading.Event,
    last: TurnRecord | None,
) -> bool:
    """Runs the robot's event loop, and returns what `join` does.

    `last` is the stored last turn of a finished run. With it, the robot ends unless it soon hears of more.
    """
    participant, answer_due = service.participant, time.monotonic() + FIRST_ANSWER_SECONDS
    service.observe(watcher.conditions)
    service.resume()
    while not participant.is_over:
        if stop.is_set() and not participant.is_ending:
            service.leave()
            return False
        match link.receive(_WAKE_SECONDS):
            case Connected():
                service.connect()
            case Disconnected():
                service.disconnect()
            case Received(_, payload):
                service.receive(payload)
        service.observe(watcher.conditions)
        while not trainer.outcomes.empty():
            if isinstance(outcome := trainer.outcomes.get(), BaseException):
                raise outcome
            service.end_turn(outcome)
        if last and time.monotonic() > answer_due and participant.contact.is_run_over(last):
            _log.info("the stored run is finished, and no coordinator has announced that it goes on")
            return True
        service.tick()
    return True
