"""Takes part in a run as one robot: connects the broker, the store, the state machine and training."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from edge_client.federation.conditions import ConditionSource, Watcher
from edge_client.federation.machine import Participant
from edge_client.federation.service import Service
from edge_client.federation.store import ClientStore, TurnRecord, open_guarded_store
from edge_client.federation.turns import Trainer, take_turn
from edge_client.turn import Learner, Trained, Turn, problem_of
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Disconnected, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.mqtt.topics import DEFAULT_FLEET, Topics, check_name
from shared.privacy.keyholder_file import KeyHolderFile
from shared.protocol.messages import Will, encode_message
from shared.storage import lock_folder

FIRST_ANSWER_SECONDS = 20.0
_WAKE_SECONDS = 0.5

_log = logging.getLogger(__name__)


def join(
    address: Address,
    credentials: Credentials,
    *,
    fleet: str = DEFAULT_FLEET,
    name: str,
    state: Path,
    learner: Learner,
    pinned: Collection[str] = (),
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
        trainer = Trainer(
            store,
            lambda request: take_turn(store, learner, name, pins, *request),
            gate=gate,
            on_turn=on_turn,
            wake=link.wake,
        )
        service = Service(
            store,
            pins,
            Participant(secrets.randbits(48), stay=stay),
            clock=time.monotonic,
            publish=lambda payload: link.publish(outward, payload),
            start_turn=trainer.start,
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
