"""Tracks what is known of a vehicle, from messages that may be stale, late or missing.

What the broker has retained may be of any age. So a retained state is never believed, and any live state
overrules a retained OFFLINE. A vehicle that reports by itself is sent no requests.
"""

import logging
import math
import re
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from edge_client.vehicles import messages
from edge_client.vehicles.dialects import DIALECTS, Dialect
from edge_client.vehicles.factsheet import Factsheet
from edge_client.vehicles.messages import Command, Position, State, VehicleError, VehicleId
from shared.errors import BrokerError, EdgenaviError
from shared.mqtt.connection import Connected, Disconnected, Event, Received

TOPICS = ("connection", "state", "visualization", "factsheet")

_ASSUMED_VERSION = "2.0.0"  # of a vehicle that states none
_STANDING_METRES = 0.05
_FACTSHEET_REQUESTS = 2  # in case one is lost
_LACKS_LIBRARY_KEY = re.compile(r"required\b.{0,20}\binstantActions\b")  # in a validation error
_NO_VERSION = "%s states no version. If it runs NVIDIA's client, only the dialect isaac can cancel its orders"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timing:
    timeout: float = 35.0  # seconds of silence before we give up; a vehicle must report every 30 s
    retry: float = 2.0  # seconds before a message counts as lost
    patience: float = 3600.0  # seconds that a job waits for a lane to open, or for its cancel to be heard

    @classmethod
    def scaled(cls, timeout: float, patience: float = patience) -> "Timing":
        return cls(timeout, min(cls.retry, timeout / 4), patience)

    @property
    def answer(self) -> float:
        """The seconds within which a vehicle that is in touch answers a request."""
        return 1.5 * self.retry

    @property
    def stall(self) -> float:
        """The seconds for which a vehicle may get no further, and show no cause."""
        return 2 * self.timeout

    @property
    def long_stall(self) -> float:
        """The seconds for which a vehicle may get no further during an action, a pause or a safety stop."""
        return 20 * self.timeout


class Contact:
    """`dialect` is None if nobody has named one."""

    def __init__(self, vehicle: VehicleId, dialect: Dialect | None, timing: Timing, now: float) -> None:
        self.vehicle, self.dialect = vehicle, dialect or DIALECTS["standard"]
        self.state: State | None = None  # the last state that was believed
        self.position: Position | None = None
        self.version: str | None = None
        self.factsheet: Factsheet | None = None
        self.other_prefix = ""  # under which the vehicle was heard
        self.heard_at = self.in_touch_since = now
        self._timing, self._is_dialect_named = timing, dialect is not None
        self._current = False  # whether `state` came after the last break in either side's connection
        self._changed_at = now  # the last sign of life, or the last time that a connection came or went
        self._broker_error = "no connection yet"
        self._is_offline = False
        self._may_be_booting = False  # We saw it come online.
        self._unreadable = ""
        self._next_request_at, self._request_interval = now, timing.retry
        self._factsheet_asked_at: list[float] = []
        self._has_heard_factsheet_request = False
        self._fresh_state_asked_at = -math.inf
        self._answers_requests: bool | None = None  # None until there is evidence

    def on_event(self, event: Event, now: float) -> None:
        if isinstance(event, Connected):
            self._broker_error = ""
            self._begin_again(now)
        elif isinstance(event, Disconnected):
            self._changed_at = self._changed_at if self._broker_error else now
            self._broker_error, self._current = event.reason or "the connection closed", False
        else:
            try:
                self._on_message(event, now)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                self._unreadable = f"a message on {event.topic} is not VDA 5050 2.x: {str(error)[:200]!r}"

    def live_state(self, now: float) -> State | None:
        """Returns the last state, unless it is too old or a connection has broken since it came."""
        return self.state if self._current and now - self.heard_at <= self._timing.timeout else None

    @property
    def is_unheard(self) -> bool:
        """Whether the broker is there, and nothing has ever come on the vehicle's topics."""
        return not (self._broker_error or self.state or self.version or self._unreadable)

    def offline_error(self) -> EdgenaviError:
        """Returns the error that says why there is no live state."""
        if self._broker_error:
            return BrokerError(f"the broker cannot be reached: {self._broker_error}")
        if self._is_offline:
            return VehicleError("the vehicle is offline")
        silent = f"the vehicle is silent: no state comes on {self.vehicle.topic('state')}"
        if self.other_prefix and self.is_unheard:
            heard = f"it was heard under the prefix {self.other_prefix!r}"
            return VehicleError(f"{silent}, but {heard}", argument="prefix")
        return VehicleError(self._unreadable or silent)

    def is_lost(self, now: float, needed_since: float = -math.inf) -> bool:
        """Returns whether to stop waiting for a live state.

        The time counts from when the trouble showed, not from the last state, which may be 30 s older.
        """
        timeout, waited = self._timing.timeout, now - max(self._changed_at, needed_since)
        return waited > timeout or now - max(self.heard_at, needed_since) > 3 * timeout

    def is_absent(self, now: float) -> bool:
        """Returns whether the vehicle has never reported, and there is evidence that it will not."""
        has_evidence = self._is_offline or (bool(self.other_prefix) and self.is_unheard)
        return self.state is None and has_evidence and now - self._changed_at > 2 * self._timing.retry

    def request_state(self, now: float, awaited_since: float | None) -> list[Command]:
        """Returns a request for the vehicle's state, if one is due.

        `awaited_since` is when something happened that a state is to confirm. Requests are kept few, because
        a vehicle lists each in its state until its next order.
        """
        timeout, retry = self._timing.timeout, self._timing.retry
        due_at = self.heard_at + max(timeout - 2 * retry, timeout / 2)
        if not self._current:
            due_at = now
        elif awaited_since is not None:
            due_at = min(due_at, max(self.heard_at, awaited_since) + retry)
        if now < max(due_at, self._next_request_at) or not self._takes_requests:
            return []
        self._next_request_at = math.inf if self._is_offline else now + self._request_interval
        self._request_interval = min(2 * self._request_interval, 10 * timeout)
        return [self.dialect.instant_action("stateRequest")]

    def request_fresh_state(self, since: float, now: float) -> list[Command] | None:
        """Returns one request for a state from after `since`, and then nothing. None ends the wait.

        A link can be dead for some time before either end notices, so a recent state proves nothing.
        """
        if self.heard_at >= since or not self._takes_requests or self._answers_requests is False:
            return None
        if self._fresh_state_asked_at >= since:
            return []
        self._fresh_state_asked_at = now
        return [self.dialect.instant_action("stateRequest")]

    def request_factsheet(self, now: float) -> list[Command] | None:
        """Returns a request, and then nothing while its answer may come. None ends the wait."""
        asked_at = self._factsheet_asked_at
        if self.factsheet or not self._takes_requests:
            return None
        if asked_at and now - asked_at[-1] < self._timing.retry:
            return []
        if self._has_heard_factsheet_request or len(asked_at) == _FACTSHEET_REQUESTS:
            return None
        asked_at.append(now)
        return [self.dialect.instant_action("factsheetRequest")]

    @property
    def _takes_requests(self) -> bool:
        """Whether a request can do no harm. The standard's spelling deafens NVIDIA's client.

        Its mark is a state with no version. While it boots, it is online long before its first state.
        """
        is_risky = not self.state.version if self.state else self._may_be_booting
        return not (self._broker_error or self.version is None or (is_risky and not self._is_dialect_named))

    def _begin_again(self, now: float) -> None:
        self._current, self._changed_at = False, now
        self._factsheet_asked_at, self._has_heard_factsheet_request = [], False  # Its answer may be lost.
        self._next_request_at, self._request_interval = now + self._timing.retry, self._timing.retry

    def _on_message(self, message: Received, now: float) -> None:
        topic, payload = message.topic.rpartition("/")[2], message.payload
        if not payload:  # Someone has cleared a retained message.
            return
        if topic == "state":
            state = msgspec.json.decode(payload, type=State)
            self._set_version(state.version or self.version or _ASSUMED_VERSION)
            if not (state.version or self.state or message.retained or self._is_dialect_named):
                _log.warning(_NO_VERSION, self.vehicle.name)
            if not message.retained and not self._is_late(state):
                self._on_state(state, now)
        elif topic == "connection":
            self._may_be_booting = not message.retained
            self._on_connection(msgspec.json.decode(payload, type=messages.Connection), now)
        elif topic == "factsheet":
            try:
                self.factsheet = msgspec.json.decode(payload, type=Factsheet)
            except msgspec.DecodeError as error:
                _log.warning("the factsheet of %s is ignored: %.200s", self.vehicle.name, error)
        elif self._current and not message.retained:
            moved = msgspec.json.decode(payload, type=messages.Visualization)
            self.position, self._changed_at = moved.agv_position or self.position, now

    def _on_connection(self, connection: messages.Connection, now: float) -> None:
        is_offline, is_first = connection.connection_state != "ONLINE", self.version is None
        self._set_version(connection.version or self.version or _ASSUMED_VERSION)
        if is_offline != self._is_offline or is_first:  # Some vehicles repeat ONLINE all day.
            self._is_offline = is_offline
            self._begin_again(now)

    def _is_late(self, state: State) -> bool:
        """Some brokers reorder messages. A restarted vehicle's header ids fall too, but its time rises."""
        last = self.state
        is_behind = last and 0 < last.header_id - state.header_id < 20
        return bool(last and is_behind and state.timestamp and state.timestamp <= last.timestamp)

    def _on_state(self, state: State, now: float) -> None:
        if not self.live_state(now):
            self.in_touch_since = now
        self._heed_requests(state, now)
        self.state, self.position = self._corrected(self._heed_spelling(state)), state.agv_position
        self.heard_at = self._changed_at = self._next_request_at = now
        self._current, self._is_offline, self._unreadable = True, False, ""
        self._request_interval = self._timing.retry

    def _heed_requests(self, state: State, now: float) -> None:
        """Notes what a state shows of our requests. Some vehicles ignore them, and report seldom."""
        self._has_heard_factsheet_request |= state.lists_request("factsheetRequest")
        is_late = self.heard_at < self._fresh_state_asked_at < now - self._timing.answer
        if state.lists_request("stateRequest"):
            self._answers_requests = True
        elif is_late and self._answers_requests is None:
            self._answers_requests = False

    def _heed_spelling(self, state: State) -> State:
        """Changes the dialect if the vehicle has said which key it missed, and drops that error."""
        others = tuple(e for e in state.errors if not _LACKS_LIBRARY_KEY.search(e.error_description or ""))
        if others == state.errors or self._is_dialect_named:
            return state
        if self.dialect is not DIALECTS["vda-5050-lib"]:
            _log.info("%s refuses the standard's spelling, and asks for vda-5050-lib's", self.vehicle.name)
            self.dialect, self._factsheet_asked_at = DIALECTS["vda-5050-lib"], []
        return replace(state, errors=others)

    def _corrected(self, state: State) -> State:
        """Returns the state without what some vehicles leave in it once an order is over."""
        is_cancelled = any(a.is_cancel and a.action_status == "FINISHED" for a in state.action_states)
        if is_cancelled and self.dialect.keeps_cancelled_nodes:
            state = replace(state, node_states=())
        if not state.driving or (state.node_states and not state.keeps_passed_nodes):
            return state
        here, before = state.agv_position, self.state and self.state.agv_position
        stands = here.metres_to(before.x, before.y) < _STANDING_METRES if here and before else not here
        return replace(state, driving=not (stands or state.order_id.startswith(messages.ORDER_PREFIX)))

    def _set_version(self, version: str) -> None:
        if version.partition(".")[0] != "2":
            raise ValueError(f"its version is {version}")
        self.version = version
