"""Tracks what is known of a vehicle, from messages that may be stale, late or missing.

A broker may hand a new subscriber one retained state of any age. So a connection's first state is believed
only if it answers our own request. A retained OFFLINE may be stale too, and any live state overrules it.
"""

from dataclasses import dataclass

import msgspec

from edge_client.vehicles import messages
from edge_client.vehicles.messages import Command, Position, State, VehicleError, VehicleId
from shared.errors import BrokerError, EdgenaviError
from shared.mqtt.connection import Connected, Disconnected, Event


@dataclass(frozen=True)
class Timing:
    timeout: float = 35.0  # seconds of silence before we give up; a vehicle must report every 30 s
    retry: float = 2.0  # seconds before a message counts as lost


class Contact:
    def __init__(self, vehicle: VehicleId, timing: Timing, now: float) -> None:
        self.state: State | None = None  # the last state that was believed
        self.position: Position | None = None
        self.version: str | None = None
        self.heard_at = now
        self._vehicle, self._timing = vehicle, timing
        self._current = False  # whether `state` came after the last break in either side's connection
        self._may_be_retained = True
        self._waiting_since = now  # the last connection to the broker, or the last state of any kind
        self._broker_error = "no connection yet"
        self._offline_at: float | None = None
        self._unreadable = ""
        self._request_id = ""
        self._asked_at = -float("inf")

    def on_event(self, event: Event, now: float) -> None:
        if isinstance(event, Connected):
            self._broker_error, self._may_be_retained, self._waiting_since = "", True, now
            self._current, self._request_id = False, ""  # A retained state may answer an earlier request.
        elif isinstance(event, Disconnected):
            self._broker_error, self._current = event.reason or "the connection closed", False
        else:
            try:
                self._on_message(event.topic.rpartition("/")[2], event.payload, now)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                self._unreadable = f"a message on {event.topic} is not VDA 5050 2.x: {str(error)[:200]!r}"

    def live_state(self, now: float) -> State | None:
        """Returns the last state, unless it is too old or a connection has broken since it came."""
        return self.state if self._current and now - self.heard_at <= self._timing.timeout else None

    def offline_error(self) -> EdgenaviError:
        """Returns the error that says why there is no live state."""
        if self._broker_error:
            return BrokerError(f"the broker cannot be reached: {self._broker_error}")
        if self._offline_at is not None:
            return VehicleError("the vehicle is offline")
        silent = f"the vehicle is silent: no state comes on {self._vehicle.topic('state')}"
        return VehicleError(self._unreadable or silent)

    def is_lost(self, now: float) -> bool:
        """Returns whether to stop waiting for a live state.

        A vehicle that was offline from the start is given less time than one that fell silent on the way.
        """
        absent = self.state is None and self._offline_at is not None
        if absent and now - (self._offline_at or 0) > 2 * self._timing.retry:
            return True
        timeout = self._timing.timeout
        return now - self._waiting_since > timeout or now - self.heard_at > 3 * timeout

    def request_state(self, now: float, urgent: bool) -> list[Command]:
        """Returns a request for the vehicle's state, if one is due.

        Requests are kept few, because a vehicle lists each in its state until its next order.
        """
        timeout, retry, quiet = self._timing.timeout, self._timing.retry, now - self.heard_at
        allowed_silence = retry if urgent else max(timeout - 2 * retry, timeout / 2)
        interval = timeout if now - self._waiting_since > timeout else retry
        due = (not self._current or quiet > allowed_silence) and now - self._asked_at >= interval
        if not due or self._broker_error or self.version is None:
            return []
        self._request_id, self._asked_at = messages.new_id("stateRequest"), now
        return [messages.instant_action("stateRequest", self._request_id)]

    def _on_message(self, topic: str, payload: bytes, now: float) -> None:
        if topic == "state":
            retained, self._may_be_retained = self._may_be_retained, False
            self._on_state(msgspec.json.decode(payload, type=State), retained, now)
        elif topic == "connection":
            connection = msgspec.json.decode(payload, type=messages.Connection)
            self._set_version(connection.version)
            self._current, self._asked_at = False, -float("inf")
            self._offline_at = None if connection.connection_state == "ONLINE" else now
        elif self._current:
            moved = msgspec.json.decode(payload, type=messages.Visualization)
            self.position = moved.agv_position or self.position

    def _on_state(self, state: State, may_be_retained: bool, now: float) -> None:
        self._set_version(state.version)
        self._waiting_since = now
        if may_be_retained and not (self._request_id and state.mentions(self._request_id)):
            return
        # Some brokers reorder messages. A restarted vehicle's header ids fall too, but its time rises.
        last = self.state
        if last and 0 < last.header_id - state.header_id < 20 and state.timestamp <= last.timestamp:
            return
        self.state, self.position, self.heard_at = state, state.agv_position, now
        self._current, self._offline_at, self._unreadable = True, None, ""

    def _set_version(self, version: str) -> None:
        if not version.startswith("2."):
            raise ValueError(f"its version is {version}")
        self.version = version
