"""The master control: one connection to the broker for all vehicles, and the thread that runs their jobs."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone

from typing_extensions import Self

from edge_client.vehicles.contact import TOPICS, Timing
from edge_client.vehicles.location import Floors
from edge_client.vehicles.master import Master, Status, Vehicle
from edge_client.vehicles.messages import Command, VehicleError
from shared.errors import BrokerError, EdgenaviError, InputError, StorageError
from shared.mqtt.address import Address
from shared.mqtt.connection import Disconnected, Event, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.site.model import Site

_TICK_SECONDS = 0.1
_DEEPEST_PREFIX = 4  # levels of a topic

_log = logging.getLogger(__name__)


class MasterControl:
    """A context manager that is connected to the vehicles. Leaving it cancels nothing.

    `read_site` returns the site as it is now, and the same object for as long as that is unchanged. Any
    thread may use `masters` within a `transition`.
    """

    def __init__(
        self,
        address: Address,
        credentials: Credentials,
        vehicles: Sequence[Vehicle],
        read_site: Callable[[], Site],
        floors: Floors,
        timing: Timing,
    ) -> None:
        self.timing, now = timing, time.monotonic()
        self.masters = {each.id.name: Master(each, floors, timing, now) for each in vehicles}
        if len(self.masters) < len(vehicles):
            raise InputError(
                f"the vehicle {Counter(v.id.name for v in vehicles).most_common(1)[0][0]} is named twice"
            )
        # This is called with a master whose job may have changed. Orders go only once it has returned.
        self.save: Callable[[Master], None] = lambda master: None
        self._by_topic = {v.id.topic(topic): self.masters[v.id.name] for v in vehicles for topic in TOPICS}
        self._address, self._credentials, self._read_site = address, credentials, read_site
        self._link = self._new_link(list(self._by_topic))
        self._site: Site | None = None
        self._header_ids: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._failure: EdgenaviError | None = None  # why the broker refuses us
        self._refused_at = now
        self._thread = threading.Thread(target=self._run, name="vehicles", daemon=True)

    def __enter__(self) -> Self:
        self._link.__enter__()
        self._thread.start()
        if not self._credentials.client_id:  # A second connection with the same id would evict the first.
            threading.Thread(target=self._listen_under_other_prefixes, name="prefixes", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._link.wake()
        self._thread.join()
        self._link.__exit__()

    def site(self) -> Site:
        """Returns the site. While its files cannot be read, the last version holds."""
        try:
            self._site = self._read_site()
        except (EdgenaviError, OSError):
            if self._site is None:
                raise
        return self._site

    @contextmanager
    def transition(self) -> Iterator[float]:
        """Holds the lock and yields the time, and then publishes the commands that have become due."""
        with self._changed:
            now = time.monotonic()
            yield now
            site = self.site() if any(master.running for master in self.masters.values()) else None
            for master in self.masters.values():
                self._publish(master, self._advance(master, site, now))
            self._changed.notify_all()

    @contextmanager
    def reading(self) -> Iterator[float]:
        """Holds the lock and yields the time, for a caller that changes no job."""
        with self._changed:
            yield time.monotonic()

    def status(self, name: str) -> Status:
        with self.reading() as now:
            return self.masters[name].status(now)

    def wait(self, name: str, condition: Callable[[Status], object], timeout: float | None = None) -> Status:
        """Returns the status once it meets the condition or time is up. Raises if the vehicle is lost."""
        with self._changed:
            self._changed.wait_for(lambda: condition(self.status(name)) or self._lost_error(name), timeout)
            status = self.status(name)
            if not condition(status) and (error := self._lost_error(name)):
                raise error
            return status

    def _new_link(self, topics: Sequence[str]) -> Link:
        # A long delay between attempts would make a short outage outlast the time that a job is given.
        delay = self.timing.retry
        return Link(
            self._address,
            self._credentials,
            name="drive",
            subscriptions=topics,
            keepalive=10,
            longest_retry=delay,
        )

    def _lost_error(self, name: str) -> EdgenaviError | None:
        """Returns the error that ends a wait, if any. A running job reports a lost vehicle by failing."""
        master, now = self.masters[name], time.monotonic()
        if master.running or master.contact.live_state(now):
            return None
        is_lost = master.contact.is_lost(now) or master.contact.is_absent(now)
        return self._failure or (master.contact.offline_error() if is_lost else None)

    def _advance(self, master: Master, site: Site | None, now: float) -> list[Command]:
        try:
            commands = master.advance(site, now)
        except Exception as error:  # A fault of ours must stop this vehicle, and leave the others running.
            _log.exception("the job of %s cannot go on", master.contact.vehicle.name)
            commands = []
            if master.running:
                master.running.fail(VehicleError(f"driving failed: {error!r}"), now)
        try:
            self.save(master)
        except StorageError as error:  # An order that is not on record could be sent again after a crash.
            if master.running:
                master.running.fail(error, now)
            return [command for command in commands if command.topic != "order"]
        return commands

    def _publish(self, master: Master, commands: list[Command]) -> None:
        vehicle, version = master.contact.vehicle, master.contact.version or ""
        for command in commands:
            topic = vehicle.topic(command.topic)
            self._link.publish(
                topic, vehicle.encode(command, version, self._header_ids[topic], datetime.now(timezone.utc))
            )
            self._header_ids[topic] += 1

    def _run(self) -> None:
        while not self._closing.is_set():
            event = self._receive()
            with self.transition() as now:
                if isinstance(event, Received):
                    if master := self._by_topic.get(event.topic):
                        master.contact.on_event(event, now)
                elif event:
                    for master in self.masters.values():
                        master.contact.on_event(event, now)

    def _receive(self) -> Event | None:
        """Returns the next event. A broker that has refused us is tried again after a while."""
        if self._failure and time.monotonic() < self._refused_at + self.timing.timeout:
            self._closing.wait(_TICK_SECONDS)
            return None
        if self._failure:
            self._link.__exit__()
            self._link, self._failure = self._new_link(list(self._by_topic)).__enter__(), None
        try:
            return self._link.receive(_TICK_SECONDS)
        except BrokerError as error:
            self._failure, self._refused_at = error, time.monotonic()
            return Disconnected(str(error))

    def _listen_under_other_prefixes(self) -> None:
        """Finds the vehicles that speak under another prefix than the one given, and sends them nothing.

        It has a connection of its own, since a broker may hang up on an account that asks for too much.
        """

        def unheard() -> list[str]:
            contacts = ((name, master.contact) for name, master in self.masters.items())
            return [name for name, contact in contacts if contact.is_unheard and not contact.other_prefix]

        while not self._closing.wait(self.timing.retry / 2):
            if not (names := unheard()):
                continue
            prefixes = ["+/" * depth for depth in range(1, _DEEPEST_PREFIX + 1)]
            topics = [f"{p}{name}/{topic}" for p in prefixes for name in names for topic in TOPICS[:2]]
            with suppress(BrokerError), self._new_link(topics) as link:
                while unheard() and not self._closing.is_set():
                    if isinstance(event := link.receive(5 * _TICK_SECONDS), Disconnected):
                        return
                    if isinstance(event, Received) and event.topic not in self._by_topic:
                        prefix, manufacturer, serial, _ = event.topic.rsplit("/", 3)
                        self.masters[f"{manufacturer}/{serial}"].contact.other_prefix = prefix
            return
