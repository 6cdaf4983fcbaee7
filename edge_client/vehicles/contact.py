"""What is known of a vehicle now, from a stream of messages that may be stale, late or missing.

A broker may hand a new subscriber one retained state of any age. So a connection's first state is believed
only if it answers our own request. A retained OFFLINE may be stale too, and any live state overrules it.
"""

from dataclasses import dataclass

import msgspec

from edge_client.vehicles import messages
from edge_client.vehicles.messages import Command, Position, State, VehicleError, VehicleId
from shared.errors import BrokerError, EdgenaviError
from shared.mqtt.events import Connected, Disconnected, Event


@dataclass(frozen=True)
class Timing:
    timeout: float = 35.0  # seconds of silence before we give up; a vehicle must report every 30
    retry: float = 2.0  # seconds before a message counts as lost


class Contact:
    def __init__(self, vehicle: VehicleId, timing: Timing, now: float) -> None:
        self.state: State | None = None  # the last one that was believed
        self.position: Position | None = None
        self.version: str | None = None
        self.heard_at = now
        self._vehicle, self._timing = vehicle, timing
        self._current = False  # whether `state` came after the last break in either side's connection
        self._may_be_retained = True
        self._hope_at = now  # the last sign that a state may come soon
        self._broker_fault = "no connection yet"
        self._offline_at: float | None = None
        self._unreadable = ""
        self._request = ""
        self._asked_at = -float("inf")

    def on_event(self, event: Event, now: float) -> None:
        if isinstance(event, Connected):
            self._broker_fault, self._may_be_retained, self._hope_at = "", True, now
            self._current, self._request = False, ""  # A retained state may answer an earlier request.
        elif isinstance(event, Disconnected):
            self._broker_fault, self._current = event.reason or "the connection closed", False
        else:
            try:
                self._on_message(event.topic.rpartition("/")[2], event.payload, now)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                self._unreadable = f"a message on {event.topic} is not VDA 5050 2.x: {str(error)[:200]!r}"

    def live_state(self, now: float) -> State | None:
        return self.state if self._current and now - self.heard_at <= self._timing.timeout else None

    def absence(self) -> EdgenaviError:
        """Why there is no live state."""
        if self._broker_fault:
            return BrokerError(f"the broker cannot be reached: {self._broker_fault}")
        if self._offline_at is not None:
            return VehicleError("the vehicle is offline")
        silent = f"the vehicle is silent: no state comes on {self._vehicle.topic('state')}"
        return VehicleError(self._unreadable or silent)

    def is_lost(self, now: float) -> bool:
        """Whether to stop waiting. A vehicle that was never there is not waited for as one in a dead spot."""
        absent = self.state is None and self._offline_at is not None
        if absent and now - (self._offline_at or 0) > 2 * self._timing.retry:
            return True
        timeout = self._timing.timeout
        return now - self._hope_at > timeout or now - self.heard_at > 3 * timeout

    def ask(self, now: float, urgent: bool) -> list[Command]:
        """Request a state if one is due. Sparingly, as a vehicle lists every request until its next order."""
        timeout, retry, quiet = self._timing.timeout, self._timing.retry, now - self.heard_at
        patience = retry if urgent else max(timeout - 2 * retry, timeout / 2)
        interval = timeout if now - self._hope_at > timeout else retry
        due = (not self._current or quiet > patience) and now - self._asked_at >= interval
        if not due or self._broker_fault or self.version is None:
            return []
        self._request, self._asked_at = messages.new_id("stateRequest"), now
        return [messages.instant_action("stateRequest", self._request)]

    def _on_message(self, topic: str, payload: bytes, now: float) -> None:
        if topic == "state":
            retained, self._may_be_retained = self._may_be_retained, False
            self._on_state(msgspec.json.decode(payload, type=State), retained, now)
        elif topic == "connection":
            connection = msgspec.json.decode(payload, type=messages.Connection)
            self._speak(connection.version)
            self._current, self._asked_at = False, -float("inf")
            self._offline_at = None if connection.connection_state == "ONLINE" else now
        elif self._current:
            moved = msgspec.json.decode(payload, type=messages.Visualization)
            self.position = moved.agv_position or self.position

    def _on_state(self, state: State, may_be_retained: bool, now: float) -> None:
        self._speak(state.version)
        self._hope_at = now
        if may_be_retained and not (self._request and state.mentions(self._request)):
            return
        # Some brokers reorder. A vehicle that restarts also counts from 0 again, but at a later time.
        last = self.state
        if last and 0 < last.header_id - state.header_id < 20 and state.timestamp <= last.timestamp:
            return
        self.state, self.position, self.heard_at = state, state.agv_position, now
        self._current, self._offline_at, self._unreadable = True, None, ""

    def _speak(self, version: str) -> None:
        if not version.startswith("2."):
            raise ValueError(f"its version is {version}")
        self.version = version
