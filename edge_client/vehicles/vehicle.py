"""Connects a `Master` to a vehicle through a broker, and runs it in a thread of its own."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone

from typing_extensions import Self

from edge_client.vehicles.contact import Timing
from edge_client.vehicles.location import Floors, Location
from edge_client.vehicles.master import Master, Status
from edge_client.vehicles.messages import Command, VehicleError, VehicleId
from edge_client.vehicles.order import Plan, Planner
from shared.errors import EdgenaviError
from shared.mqtt.address import Address
from shared.mqtt.connection import Disconnected
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.navigation.graph import Graph

PAUSE_SECONDS = 3.0
_TICK_SECONDS = 0.1


class Vehicle:
    """A connection to one vehicle, which is safe to call from any thread.

    It is a context manager, and leaving it cancels a job that is still running.
    """

    def __init__(
        self,
        address: Address,
        credentials: Credentials,
        vehicle: VehicleId,
        floors: Floors | None = None,
        timing: Timing | None = None,
    ) -> None:
        topics = [vehicle.topic(name) for name in ("connection", "state", "visualization")]
        self._link = Link(address, credentials, name="drive", subscriptions=topics, keepalive=10)
        self._id, self._timing = vehicle, timing or Timing()
        self._master = Master(vehicle, floors or {}, self._timing, time.monotonic())
        self._header_ids: Counter[str] = Counter()
        self._changed = threading.Condition()
        self._closing = False
        self._failure: EdgenaviError | None = None  # what ended the thread
        self._thread = threading.Thread(target=self._run, name="vehicle", daemon=True)

    def __enter__(self) -> Self:
        self._link.__enter__()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            if self._master.running:
                self.cancel()
                self._changed.wait_for(lambda: not self._master.running, 3 * self._timing.retry)
            self._closing = True
        self._thread.join()
        self._link.__exit__()

    def status(self) -> Status:
        with self._changed:
            return self._master.status(time.monotonic())

    def wait(self, condition: Callable[[Status], object], timeout: float | None = None) -> Status:
        """Returns the status once it meets the condition or time is up. Raises if the vehicle is lost."""
        with self._changed:
            self._changed.wait_for(lambda: condition(self.status()) or self._lost_error(), timeout)
            status = self.status()
            if not condition(status) and (error := self._lost_error()):
                raise error
            return status

    @property
    def error(self) -> EdgenaviError | None:
        """The error with which the last job failed, if it did."""
        return self._master.job.error if self._master.job else None

    def locate(self, graph: Graph) -> Location:
        """Returns where the vehicle stands. Plan from the location's `waypoint` and `heading`."""
        with self._transition() as now:
            return self._master.locate(graph, now)

    def send(self, planner: Planner, plan: Plan, pause: float | None = PAUSE_SECONDS) -> None:
        """Starts a job, or raises and sends nothing.

        If `pause` is None, the vehicle waits for `release` at each stop before the goal. The caller decides
        whether an unsure plan may be sent.
        """
        with self._transition() as now:
            self._master.send(planner, plan, pause, now)

    def release(self) -> None:
        """Lets the vehicle go on from the stop that it waits at. At any other time this does nothing."""
        with self._transition():
            if job := self._master.running:
                job.release()

    def cancel(self) -> None:
        """Cancels the running job or, without one, whatever order the vehicle has."""
        with self._transition() as now:
            self._master.cancel(now)

    def _lost_error(self) -> EdgenaviError | None:
        """Returns the error that ends a wait, if any. A running job reports a lost vehicle by failing."""
        contact, now = self._master.contact, time.monotonic()
        lost = not self._master.running and not contact.live_state(now) and contact.is_lost(now)
        return self._failure or (contact.offline_error() if lost else None)

    @contextmanager
    def _transition(self) -> Iterator[float]:
        """Holds the lock and yields the time, and then publishes the commands that have become due."""
        with self._changed:
            now = time.monotonic()
            yield now
            self._publish(self._master.advance(now))

    def _publish(self, commands: list[Command]) -> None:
        for command in commands:
            version, time_now = self._master.contact.version or "", datetime.now(timezone.utc)
            payload = self._id.encode(command, version, self._header_ids[command.topic], time_now)
            self._header_ids[command.topic] += 1
            self._link.publish(self._id.topic(command.topic), payload)
        self._changed.notify_all()

    def _run(self) -> None:
        try:
            while not self._closing:
                event = self._link.receive(_TICK_SECONDS)
                with self._transition() as now:
                    if event:
                        self._master.contact.on_event(event, now)
        except Exception as error:  # Callers would otherwise wait for ever, and show a vehicle that is fine.
            self._fail(
                error if isinstance(error, EdgenaviError) else VehicleError(f"driving failed: {error!r}")
            )

    def _fail(self, error: EdgenaviError) -> None:
        with self._changed:
            now, job, self._failure = time.monotonic(), self._master.running, error
            self._master.contact.on_event(Disconnected(str(error)), now)
            self._publish(job.abandon(error, now) if job else [])
