"""The messages of VDA 5050 2.0 and 2.1: topics, the reported fields that we use, and commands."""

import math
import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from typing_extensions import Self

from shared.errors import EdgenaviError, InputError

DEFAULT_PREFIX = "uagv/v2"
ORDER_PREFIX = "edgenavi"  # of the id of each order that we make
_TOPIC_LEVEL = re.compile(r"[^/+#$]{1,200}")


class VehicleError(EdgenaviError):
    """The vehicle cannot take a job, or did not finish it."""


class Report(msgspec.Struct, frozen=True, rename="camel"):
    """A part of a vehicle's message. Fields that we do not read are ignored, so faults there do no harm."""


class Position(Report, frozen=True):
    x: float
    y: float
    theta: float  # radians, anticlockwise from +x
    map_id: str
    position_initialized: bool

    def metres_to(self, x: float, y: float) -> float:
        return math.hypot(self.x - x, self.y - y)


class Reference(Report, frozen=True):
    reference_key: str
    reference_value: str | int


class Error(Report, frozen=True):
    error_type: str
    error_level: str
    error_description: str | None = None
    error_references: tuple[Reference, ...] | None = None

    def references(self, key: str) -> set[str]:
        listed = self.error_references or ()
        return {str(each.reference_value) for each in listed if fold(each.reference_key) == fold(key)}

    def __str__(self) -> str:
        return repr(": ".join(filter(None, [self.error_type, self.error_description]))[:300])


class NodeState(Report, frozen=True):
    sequence_id: int
    node_id: str = ""


class ActionState(Report, frozen=True):
    action_id: str
    action_status: str
    action_type: str | None = None
    result_description: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.action_status in ("FINISHED", "FAILED")

    @property
    def is_cancel(self) -> bool:
        return self.action_type == "cancelOrder" or self.action_id.startswith("cancelOrder-")


class BatteryState(Report, frozen=True):
    battery_charge: float | None = None  # percent


class SafetyState(Report, frozen=True):
    e_stop: str = "NONE"
    field_violation: bool = False


class Connection(Report, frozen=True):
    connection_state: str
    version: str = ""


class Visualization(Report, frozen=True):
    agv_position: Position | None = None


class State(Report, frozen=True):
    order_id: str
    order_update_id: int
    last_node_id: str
    last_node_sequence_id: int
    node_states: tuple[NodeState, ...]
    driving: bool
    operating_mode: str
    header_id: int = 0
    timestamp: str = ""
    version: str = ""
    action_states: tuple[ActionState, ...] = ()
    errors: tuple[Error, ...] = ()
    safety_state: SafetyState = SafetyState()
    battery_state: BatteryState = BatteryState()
    agv_position: Position | None = None  # A line-guided vehicle may have none.
    paused: bool | None = None

    @property
    def keeps_passed_nodes(self) -> bool:
        """Whether it still lists the nodes of an order whose last node it has reached."""
        return self.node_states[-1:] == (NodeState(self.last_node_sequence_id, self.last_node_id),)

    @property
    def moving_or_due_to(self) -> bool:
        return self.driving or (bool(self.node_states) and not self.keeps_passed_nodes)

    @property
    def unfinished_actions(self) -> set[str]:
        """The ids of the actions that have neither finished nor failed, without our requests for a report.

        A vehicle may answer such a request before it marks the request as finished.
        """
        unfinished = (action.action_id for action in self.action_states if not action.has_ended)
        return {each for each in unfinished if not each.startswith(("stateRequest-", "factsheetRequest-"))}

    @property
    def running_actions(self) -> set[ActionState]:
        """The unfinished actions that have begun."""
        unfinished = self.unfinished_actions
        return {a for a in self.action_states if a.action_id in unfinished and a.action_status != "WAITING"}

    @property
    def cancels(self) -> set[str]:
        """The ids of the requests to cancel an order that it shows, whether or not it had one to cancel."""
        needless = (error for error in self.errors if error.error_type == "noOrderToCancel")
        listed = {action.action_id for action in self.action_states if action.is_cancel}
        return listed.union(*(error.references("actionId") for error in needless))

    @property
    def busy(self) -> bool:
        return self.moving_or_due_to or bool(self.unfinished_actions)

    @property
    def fault(self) -> str:
        """The condition of the vehicle that ends a job, or "" if there is none."""
        if fatal := [str(error) for error in self.errors if error.error_level == "FATAL"]:
            return f"the vehicle reports a fatal error: {', '.join(fatal)}"
        if self.operating_mode not in ("AUTOMATIC", "SEMIAUTOMATIC"):
            return f"the vehicle is in mode {self.operating_mode!r}, in which it takes no orders"
        if self.agv_position and not self.agv_position.position_initialized:
            return "the vehicle does not know its position: localize it first"
        return ""

    @property
    def hold(self) -> str:
        """The reason why the vehicle must stand still for the time being, or "" if there is none."""
        if self.safety_state.e_stop not in ("NONE", ""):
            return "the vehicle's emergency stop is active"
        if self.safety_state.field_violation:
            return "something is in the vehicle's protective field"
        return "the vehicle is paused" if self.paused else ""

    @property
    def hindrance(self) -> str:
        """The reason why the vehicle cannot take an order, or "" if it can."""
        busy = f"the vehicle is busy with order {self.order_id!r}" if self.busy else ""
        return self.fault or busy or self.hold

    def lists_request(self, kind: str) -> bool:
        """Returns whether it shows an instant action of ours of this type."""
        return any(action.action_id.startswith(f"{kind}-") for action in self.action_states)

    def action(self, action_id: str) -> ActionState | None:
        return next((action for action in self.action_states if action.action_id == action_id), None)


class Command(NamedTuple):
    """A message to the vehicle, without its header."""

    topic: Literal["order", "instantActions"]
    body: dict[str, Any]


def fold(key: str) -> str:
    """Returns a field's name in a form that is the same for `orderId`, `order_id` and `order.id`."""
    return re.sub("[_.]", "", key).lower()


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(6)}"


@dataclass(frozen=True)
class VehicleId:
    """The names that identify a vehicle in its topics and in the header of each message."""

    manufacturer: str
    serial_number: str
    prefix: str = DEFAULT_PREFIX

    @classmethod
    def parse(cls, name: str, prefix: str = DEFAULT_PREFIX) -> Self:
        def is_topic(text: str) -> bool:
            return text.isprintable() and all(map(_TOPIC_LEVEL.fullmatch, text.split("/")))

        if name.count("/") != 1 or not is_topic(name):
            raise InputError(f"{name[:80]!r} is not a vehicle's MANUFACTURER/SERIAL, such as acme/0001")
        if not is_topic(prefix):
            raise InputError(f"{prefix[:80]!r} is not the start of a topic, such as {DEFAULT_PREFIX}")
        manufacturer, serial_number = name.split("/")
        return cls(manufacturer, serial_number, prefix)

    @property
    def name(self) -> str:
        return f"{self.manufacturer}/{self.serial_number}"

    def topic(self, name: str) -> str:
        return f"{self.prefix}/{self.name}/{name}"

    def encode(self, command: Command, version: str, header_id: int, utc: datetime) -> bytes:
        header = {
            "headerId": header_id,
            "timestamp": f"{utc:%Y-%m-%dT%H:%M:%S}.{utc.microsecond // 10_000:02}Z",
            "version": version,
            "manufacturer": self.manufacturer,
            "serialNumber": self.serial_number,
        }
        return msgspec.json.encode(header | command.body)
