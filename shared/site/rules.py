"""The rules that a map gives its lanes and waypoints, and the actions that a site's vehicles take for them.

An action has the keys of VDA 5050, so that people can copy it from their vehicle's manual.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from shared.records import MAX_NAME_LENGTH, Record

Fixture = Literal["door", "lift", "dock"]
Handling = Literal["pick", "drop"]
Label = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
Radians = Annotated[float, Meta(ge=-math.tau, le=math.tau)]

ASSUMED_TOP_SPEED = 1.0  # m/s, of a vehicle that does not state its own

_PLACEHOLDER = re.compile(r"\{(name|from_floor|to_floor)\}")


class _Strict(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


_Parsed = TypeVar("_Parsed", bound=_Strict)


class ActionParameter(_Strict, frozen=True):
    key: str
    value: Any


class Action(_Strict, frozen=True, rename="camel"):
    """A VDA 5050 action, less the id that an order gives it."""

    action_type: Annotated[str, Meta(min_length=1)]
    blocking_type: Literal["NONE", "SOFT", "HARD"] = "HARD"
    action_parameters: tuple[ActionParameter, ...] = ()

    def filled_in(self, values: Mapping[str, str]) -> "Action":
        """Returns the action with `{name}`, `{from_floor}` and `{to_floor}` replaced in its parameters."""
        parameters = tuple(
            ActionParameter(each.key, _PLACEHOLDER.sub(lambda found: values[found[1]], each.value))
            if isinstance(each.value, str)
            else each
            for each in self.action_parameters
        )
        return msgspec.structs.replace(self, action_parameters=parameters)


class LaneRules(_Strict, frozen=True):
    """What holds on a lane, in its one direction."""

    speed_limit: Annotated[float, Meta(gt=0, le=100)] | None = None  # m/s
    speed_percent: Annotated[float, Meta(gt=0, le=100)] | None = None  # of the vehicle's top speed
    orientation: Radians | None = None  # of the vehicle; if tangential, 0 is forwards and pi backwards
    orientation_type: Literal["TANGENTIAL", "GLOBAL"] = "TANGENTIAL"
    rotation_allowed: bool = True
    door: Label = ""
    dock: Label = ""  # The lane leads into this dock.
    actions: tuple[Action, ...] = ()  # which the map requires of every vehicle here

    def max_speed(self, top_speed: float | None = None) -> float | None:
        """Returns the limit in m/s for a vehicle with this top speed, or None if there is no limit."""
        share = self.speed_percent and self.speed_percent / 100 * (top_speed or ASSUMED_TOP_SPEED)
        return min(filter(None, (self.speed_limit, share)), default=None)


class WaypointRules(_Strict, frozen=True):
    orientation: Radians | None = None  # how a vehicle stands here, anticlockwise from +x
    lift: Label = ""  # The waypoint is in this lift's cabin.
    dock: Label = ""  # A route that halts here ends in this dock.
    actions: tuple[Action, ...] = ()  # which the map requires of every vehicle here


class FixtureActions(_Strict, frozen=True):
    """What a site's vehicles do at a door, a lift or a dock, or at a stop where they pick or drop.

    With no actions, they just drive on.
    """

    fixture: Fixture | Handling = msgspec.field(name="for")
    name: Label = ""  # one such fixture or a stop's waypoint, or else all
    vehicle: Label = ""  # a manufacturer, or manufacturer/serial; or else all
    before: tuple[Action, ...] = ()  # at the last waypoint before it
    inside: tuple[Action, ...] = ()  # in a lift's cabin, before the ride
    after: tuple[Action, ...] = ()  # at the first waypoint after it, in a dock, or at a stop


NO_LANE_RULES, NO_WAYPOINT_RULES = LaneRules(), WaypointRules()


def choose_actions(
    listed: Iterable[FixtureActions], fixture: Fixture | Handling, name: str, vehicle: str
) -> FixtureActions | None:
    """Returns the entry that fits most closely: first by the fixture's name, and then by the vehicle."""
    vehicles = ("", vehicle.partition("/")[0], vehicle)
    fitting = [e for e in listed if e.fixture == fixture and e.name in ("", name) and e.vehicle in vehicles]
    return max(reversed(fitting), key=lambda each: (bool(each.name), len(each.vehicle)), default=None)


def parse_as(record: Record, kind: type[_Parsed]) -> _Parsed:
    try:
        return msgspec.convert(record.value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        keys = ", ".join(kind.__struct_encode_fields__)
        raise record.error(f"{error}" + f"; its keys are {keys}" * ("$" not in str(error))) from None


def as_fields(rules: _Strict) -> dict[str, Any]:
    """Returns the rules as a JSON object, without those that are not set."""
    return msgspec.json.decode(msgspec.json.encode(rules), type=dict[str, Any])
