"""The messages of VDA 5050 2.0 and 2.1: topics, the reported fields that we use, and commands."""

import re
import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import msgspec
from typing_extensions import Self

from shared.errors import EdgenaviError, InputError

DEFAULT_PREFIX = "uagv/v2"
_TOPIC_LEVEL = re.compile(r"[^/+#$]{1,200}")


class VehicleError(EdgenaviError):
    """The vehicle cannot take a job, or did not finish it."""


class _Report(msgspec.Struct, frozen=True, rename="camel"):
    """A part of a vehicle's message. Fields that we do not read are ignored, so faults there do no harm."""


class Position(_Report, frozen=True):
    x: float
    y: float
    theta: float  # radians, anticlockwise from +x
    map_id: str
    position_initialized: bool


class Reference(_Report, frozen=True):
    reference_key: str
    reference_value: str | int


class Error(_Report, frozen=True):
    error_type: str
    error_level: str
    error_description: str | None = None
    error_references: tuple[Reference, ...] | None = None

    def references(self, key: str) -> set[str]:
        return {str(r.reference_value) for r in self.error_references or () if r.reference_key == key}

    def __str__(self) -> str:
        return repr(": ".join(filter(None, [self.error_type, self.error_description]))[:300])


class NodeState(_Report, frozen=True):
    sequence_id: int


class ActionState(_Report, frozen=True):
    action_id: str
    action_status: str


class SafetyState(_Report, frozen=True):
    e_stop: str = "NONE"
    field_violation: bool = False


class Connection(_Report, frozen=True):
    version: str
    connection_state: str


class Visualization(_Report, frozen=True):
    agv_position: Position | None = None


class State(_Report, frozen=True):
    header_id: int
    timestamp: str
    version: str
    order_id: str
    order_update_id: int
    last_node_id: str
    last_node_sequence_id: int
    node_states: tuple[NodeState, ...]
    driving: bool
    operating_mode: str
    action_states: tuple[ActionState, ...] = ()
    errors: tuple[Error, ...] = ()
    safety_state: SafetyState = SafetyState()
    agv_position: Position | None = None
    paused: bool | None = None

    @property
    def moving_or_due_to(self) -> bool:
        return self.driving or bool(self.node_states)

    @property
    def unfinished_actions(self) -> set[str]:
        """The ids of the actions that have neither finished nor failed, without our requests for a state.

        A vehicle may answer such a request before it marks the request as finished.
        """
        unfinished = (
            a.action_id for a in self.action_states if a.action_status not in ("FINISHED", "FAILED")
        )
        return {action for action in unfinished if not action.startswith("stateRequest-")}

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
        if self.safety_state.e_stop != "NONE":
            return "the vehicle's emergency stop is active"
        if self.safety_state.field_violation:
            return "something is in the vehicle's protective field"
        return "the vehicle is paused" if self.paused else ""

    def mentions(self, action_id: str) -> bool:
        listed = any(action.action_id == action_id for action in self.action_states)
        return listed or any(action_id in error.references("actionId") for error in self.errors)


class Command(NamedTuple):
    """A message to the vehicle, without its header."""

    topic: Literal["order", "instantActions"]
    body: dict[str, Any]


def new_id(kind: str) -> str:
    return f"{kind}-{secrets.token_hex(6)}"


def instant_action(kind: Literal["stateRequest", "cancelOrder"], action_id: str) -> Command:
    # A HARD request for the state would stop the vehicle.
    blocking = "HARD" if kind == "cancelOrder" else "NONE"
    action = {"actionType": kind, "actionId": action_id, "blockingType": blocking}
    return Command("instantActions", {"actions": [action]})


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

    def topic(self, name: str) -> str:
        return f"{self.prefix}/{self.manufacturer}/{self.serial_number}/{name}"

    def encode(self, command: Command, version: str, header_id: int, utc: datetime) -> bytes:
        header = {
            "headerId": header_id,
            "timestamp": f"{utc:%Y-%m-%dT%H:%M:%S}.{utc.microsecond // 10_000:02}Z",
            "version": version,
            "manufacturer": self.manufacturer,
            "serialNumber": self.serial_number,
        }
        is_2_0 = version.split(".")[:2] == ["2", "0"]
        return msgspec.json.encode(header | (_in_every_2_0_spelling(command) if is_2_0 else command.body))


def _in_every_2_0_spelling(command: Command) -> dict[str, Any]:
    """Returns the command's body with every spelling of the three fields whose names are disputed.

    The text of 2.0, its schemas and vda-5050-lib disagree on them, and each ignores the others' spellings.
    """
    if command.topic == "instantActions":
        actions = [action | {"actionName": action["actionType"]} for action in command.body["actions"]]
        return {"actions": actions, "instantActions": actions}
    first, *others = command.body["nodes"]
    if deviation := first["nodePosition"].get("allowedDeviationXY"):
        first = first | {"nodePosition": first["nodePosition"] | {"allowedDeviationXy": deviation}}
    return command.body | {"nodes": [first, *others]}
