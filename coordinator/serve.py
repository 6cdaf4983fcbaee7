"""Serves a run: feeds the broker's messages to the state machine, and carries out its actions."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Set
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from coordinator.access.accounts import Roster, coordinator_username
from coordinator.aggregation.aggregator import Aggregator, MaskedAggregator
from coordinator.claims import Claims
from coordinator.records import Heartbeat, RoundRecord
from coordinator.rounds import machine
from coordinator.store.database import open_database
from coordinator.store.run_store import RunStore
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Disconnected, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.mqtt.topics import DEFAULT_FLEET, Topics
from shared.privacy.accounting import gives_privacy, require_accounting
from shared.protocol.codec import decode
from shared.protocol.messages import AWAY, Announcement, encode_message
from shared.protocol.transfer import describe
from shared.settings.schedule import name_round
from shared.settings.schema import Settings
from shared.storage import lock_folder
from shared.weights import Weights

_WAKE_SECONDS = 0.2
_MOST_EVENTS_A_TICK = 2000
# The trial is twice a joined chunk: after so large a message, glibc stops trimming
# Mosquitto's heap at every chunk.
_TRIAL_BYTES = 1_000_000
_STEERING_SECONDS = 0.25
_REVOCATION_SECONDS = 1.0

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
    """Serves the run until `stop` is set or, unless it is to `stay`, the robots have the final model.

    `on_round` gets each round's record and global model once they are committed. The next round waits for it.
    """
    topics, stop = Topics(fleet), stop or threading.Event()
    echo, place = topics.echo(coordinator_username(fleet)), f"{socket.gethostname()}:{folder.resolve()}"
    will = topics.announcement, encode_message(Announcement(state=AWAY))
    inward = [topics.from_any_client, echo]

    def publish(client: str | None, payload: bytes) -> None:
        topic = topics.announcement if client is None else topics.to_client(client)
        link.publish(topic, payload, retain=client is None)

    def after_round(record: RoundRecord, snapshot: bytes) -> None:
        if on_round:
            on_round(record, decode(snapshot))
        link.wake()  # The next round opens at the next tick.

    with open_database(folder) as database, lock_folder(folder):
        if gives_privacy(database.progress().settings.privacy.noise):
            require_accounting()
        is_worth_joining = database.progress().model.size > 2 * _TRIAL_BYTES
        trial = (echo, _TRIAL_BYTES) if is_worth_joining else None
        link = Link(address, credentials, name="coordinator", subscriptions=inward, will=will, trial=trial)
        claims = Claims(place, time.time(), partial(link.publish, echo))
        store, revoked = RunStore(folder, database), Roster(folder).revoked
        service = Service(store, publish, clock=time.monotonic, revoked=revoked, on_round=after_round)
        _log.info("serving %s on %s, after round %d", folder, address, service.machine.progress.closed)
        with link:
            while not stop.is_set() and (stay or not service.machine.is_over(time.monotonic())):
                _deliver_events(link, topics, service, claims)
                if claims.tick(time.monotonic()):
                    service.connect(may_join=link.passed_trial)
                service.tick()
            claims.close()
        service.close()


def _deliver_events(link: Link, topics: Topics, service: "Service", claims: Claims) -> None:
    """Delivers all that is waiting before the tick, so that our own delay costs no robot its deadline."""
    echo = topics.echo(coordinator_username(topics.fleet))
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
                if topic == echo:
                    claims.receive(payload, time.monotonic())
                elif claims.is_serving and (client := topics.sender(topic)):
                    service.receive(client, payload)


class Service:
    """The host of a run's state machine, which knows the run's folder but no broker.

    `publish` takes a robot's name, or None for the announcement. `on_round` gets the new snapshot.
    """

    def __init__(
        self,
        store: RunStore,
        publish: Callable[[str | None, bytes], None],
        *,
        clock: Callable[[], float],
        revoked: Callable[[], Set[str]],
        on_round: Callable[[RoundRecord, bytes], None],
    ) -> None:
        self._store, self._publish, self._clock = store, publish, clock
        self._revoked, self._on_round = revoked, on_round
        self._steer_at = self._revoke_at = 0.0
        self._broker_lost_at: float | None = time.time()
        self._may_join = False
        self._recover()

    def connect(self, may_join: bool = False) -> None:
        """The broker is reached. `may_join` says that it takes joined chunks."""
        self._broker_lost_at, self._may_join = None, may_join
        self.machine.connect(self._clock(), may_join=may_join)
        self._run_actions()

    def disconnect(self) -> None:
        self._broker_lost_at = self._broker_lost_at or time.time()
        self.machine.disconnect()

    def receive(self, client: str, payload: bytes) -> None:
        now, is_revoked = self._clock(), client in self._revoked()
        self.machine.receive(client, payload, now, seen_at=time.time(), is_revoked=is_revoked)
        self._run_actions()

    def tick(self) -> None:
        now = self._clock()
        if now >= self._steer_at:
            self._steer_at = now + _STEERING_SECONDS
            self._steer()
        if now >= self._revoke_at:
            self._revoke_at = now + _REVOCATION_SECONDS
            self._revoke()
        self._run_actions()
        self.machine.tick(now)
        self._run_actions()

    def close(self) -> None:
        self.machine.store_status(is_serving=False)
        self._run_actions()

    def _recover(self) -> None:
        stored = self._store.recover()
        is_secure = bool(stored.progress.settings.privacy.keyholders)
        self._aggregator = (MaskedAggregator if is_secure else Aggregator)(self._store, stored.progress)
        self.machine = machine.Machine(stored, self._aggregator.max_update_bytes, self._clock())
        self._run_actions()

    def _steer(self) -> None:
        if (restored := self._store.database.rollback()) is None:
            self.machine.steer(self._store.database.progress())
            return
        self.close()
        self._store.roll_back(restored)
        _log.warning("the model of round %d is brought back", restored)
        self._recover()
        if self._broker_lost_at is None:
            self.connect(self._may_join)

    def _revoke(self) -> bool:
        """Tells the machine of newly revoked robots, and returns whether there were any."""
        revoked = self.machine.yet_to_revoke(self._revoked())
        for client in revoked:
            self.machine.revoke(client)
        return bool(revoked)

    def _run_actions(self) -> None:
        while self.machine.actions:
            match action := self.machine.actions.popleft():
                case machine.Publish(client, payload):
                    self._publish(client, payload)
                case machine.StoreStatus(clients, stall, is_serving):
                    heartbeat = Heartbeat(time.monotonic(), self._broker_lost_at)
                    self._store.store_status(clients, stall, heartbeat if is_serving else None)
                case machine.StoreCohort():
                    self._store.store_cohort(*action)
                case machine.StoreChunk(client, chunk):
                    self._store.spool.write(client, chunk.offset, chunk.data)
                case machine.Inspect(client, offer):
                    self.machine.inspected(client, self._aggregator.inspect(client, offer))
                case machine.StoreVerdict(client, verdict):
                    self._store.store_verdict(client, verdict)
                case machine.CloseRound():
                    self._close_round(action)

    def _close_round(self, due: machine.CloseRound) -> None:
        if self._revoke():
            return  # The next tick judges the quorum again.
        if isinstance(self._aggregator, MaskedAggregator):
            snapshot, notes = self._aggregator.unmask(self.machine.progress, due.offers, due.responses)
        else:
            snapshot, notes = self._aggregator.aggregate(self.machine.progress, due.offers, due.record.late)
        model = describe(snapshot)
        record = replace(due.record, bounded=notes, sha256=model.sha256)
        if (progress := self._store.commit_round(record, model, due.clients, due.schedule)) is None:
            self.machine.steer(self._store.database.progress())
            return
        self._store.spool.clear(keep=due.uploading)
        _log_round(record, progress.settings)
        self.machine.committed(due, progress, snapshot)
        self._on_round(record, snapshot)


def _log_round(record: RoundRecord, settings: Settings) -> None:
    for client, note in record.bounded.items():
        _log.warning("round %d: the update of %r was bounded: %s", record.round, client, note)
    sizes = len(record.included), len(record.cohort)
    name = name_round(settings, record.round)
    _log.info("%s closed with %d of %d updates in %.1f s", name, *sizes, record.seconds)
