"""Serves a run on a broker."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path

from coordinator.access.roster import Roster
from coordinator.claims import Claims
from coordinator.records import RoundRecord as RoundRecord
from coordinator.service import Service
from coordinator.store.database import open_database
from coordinator.store.run_store import RunStore
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Connected, Disconnected, Link, Received
from shared.mqtt.topics import DEFAULT_FLEET, Topics
from shared.protocol.codec import decode
from shared.protocol.messages import AWAY, Announcement, encode_message
from shared.storage import lock_folder
from shared.weights import Weights

_WAKE_SECONDS = 0.2
_MOST_EVENTS_A_TICK = 2000
# Twice a joined chunk, since after so large a message glibc stops trimming Mosquitto's heap at every chunk.
_TRIAL_BYTES = 1_000_000

_log = logging.getLogger(__name__)


def serve(
    folder: Path,
    address: Address,
    credentials: Credentials,
    *,
    fleet: str = DEFAULT_FLEET,
    stop: threading.Event | None = None,
    on_round: Callable[[RoundRecord, Weights], None] | None = None,
    stay: bool = False,
) -> None:
    """Returns when `stop` is set or, unless it is to `stay`, when the clients present have the final model.

    `on_round` gets each round's record and G once they are committed. The next round waits for it.
    """
    topics, stop = Topics(fleet), stop or threading.Event()
    claims = Claims(topics, f"{socket.gethostname()}:{folder.resolve()}", time.time())
    will = topics.announcement, encode_message(Announcement(state=AWAY))
    subscriptions = [topics.from_any_client, claims.topic]

    def publish(client: str | None, payload: bytes) -> None:
        topic = topics.announcement if client is None else topics.to_client(client)
        link.publish(topic, payload, retain=client is None)

    def state_claims() -> None:
        while claims.outbox:
            link.publish(claims.topic, *claims.outbox.popleft())

    def after_round(record: RoundRecord, snapshot: bytes) -> None:
        if on_round:
            on_round(record, decode(snapshot))
        link.wake()  # The next round opens at the next tick.

    with open_database(folder) as database, lock_folder(folder):
        is_worth_joining = database.progress().model.size > 2 * _TRIAL_BYTES
        trial = (claims.topic, _TRIAL_BYTES) if is_worth_joining else None
        link = Link(
            address, credentials, name="coordinator", subscriptions=subscriptions, will=will, trial=trial
        )
        store, revoked = RunStore(folder, database), Roster(folder).revoked
        service = Service(store, publish, clock=time.monotonic, revoked=revoked, on_round=after_round)
        _log.info("serving %s on %s, after round %d", folder, address, service.machine.progress.closed)
        with link:
            while not stop.is_set() and (stay or not service.machine.is_over(time.monotonic())):
                _deliver_events(link, topics, service, claims)
                if claims.tick(time.monotonic()):
                    service.connect(may_join=link.passed_trial)
                state_claims()
                service.tick()
            claims.close()
            state_claims()
        service.close()


def _deliver_events(link: Link, topics: Topics, service: Service, claims: Claims) -> None:
    """All that is waiting goes before the tick, so that our own delay costs no client its deadline."""
    for count in range(_MOST_EVENTS_A_TICK):
        match link.receive(0 if count else _WAKE_SECONDS):
            case None:
                return
            case Connected():
                claims.connect(time.monotonic())
                return  # The run is announced before anybody is heard.
            case Disconnected():
                claims.disconnect()
                service.disconnect()
            case Received(topic, payload):
                if topic == claims.topic:
                    claims.receive(payload, time.monotonic())
                elif claims.is_serving and (client := topics.sender(topic)):
                    service.receive(client, payload)
