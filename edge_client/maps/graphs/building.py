"""Collects the waypoints, lanes and rules of a graph file, and counts what a site has no place for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from shared.records import Record
from shared.site.model import MAX_WAYPOINTS, Lane, Site, Waypoint
from shared.site.rules import NO_LANE_RULES, LaneRules, WaypointRules, parse_as

STOREY_METRES = 4.0  # No format gives heights, and a ride in a lift must have a length.

_UNSET = ("", "~", "null", "false", "0", "0.0", "[]", "{}", "none")
_KINDS_SHOWN = 12

Rules = TypeVar("Rules", LaneRules, WaypointRules)


class GraphBuilder:
    def __init__(self) -> None:
        self.waypoints: dict[str, Waypoint] = {}
        self.lanes: dict[Lane, LaneRules] = {}
        self.numbered: set[str] = set()  # the ids that we made up
        self.remarks: list[str] = []
        self.dropped: Counter[str] = Counter()

    def add_waypoint(self, source: Record, waypoint: Waypoint, names: Iterable[str] = ()) -> None:
        if waypoint.id in self.waypoints:
            raise source.error(f"duplicate id {waypoint.id!r}")
        if len(self.waypoints) == MAX_WAYPOINTS:
            raise source.error(f"the map has more than the limit of {MAX_WAYPOINTS:,} waypoints")
        self.waypoints[waypoint.id] = waypoint
        self.add_names(waypoint.id, names)

    def add_names(self, waypoint: str, names: Iterable[str]) -> None:
        place, tidy = self.waypoints[waypoint], (" ".join(name.split()) for name in names)
        self.waypoints[waypoint] = place.with_names((), (*place.names, *filter(None, tidy)))

    def add_lane(self, lane: Lane, rules: LaneRules = NO_LANE_RULES) -> None:
        """Adds a lane. One that is listed twice keeps its first rules, and the lower of its speed limits."""
        first = self.lanes.setdefault(lane, rules)
        if first != rules:
            self.dropped["a second edge between the same two waypoints"] += 1
            self.lanes[lane] = msgspec.structs.replace(
                first,
                speed_limit=min(filter(None, (first.speed_limit, rules.speed_limit)), default=None),
                speed_percent=min(filter(None, (first.speed_percent, rules.speed_percent)), default=None),
                door=first.door or rules.door,
                dock=first.dock or rules.dock,
            )

    def join_by_lift(self, lane: Lane, name: str) -> None:
        """Puts both ends of a lane in one lift's cabin, called `name` unless either end is in one."""
        ends = [self.waypoints[end] for end in lane]
        lift = next((end.rules.lift for end in ends if end.rules.lift), name)
        for end in ends:
            self.waypoints[end.id] = replace(end, rules=msgspec.structs.replace(end.rules, lift=lift))

    def end(self, node: Record) -> str:
        if (name := node.as_name()) not in self.waypoints:
            raise node.error(f"there is no node {name!r}")
        return name

    def drop_others(self, options: Record, used: Collection[str]) -> None:
        """Counts the keys that say something, and that the reader has not used."""
        if isinstance(options.value, dict):
            self.dropped.update(
                f"{key:.40}" for key in options.value if key not in used and is_set(options, key)
            )

    def notes(self) -> list[str]:
        listed = [f"{kind} ({number:,})" for kind, number in self.dropped.most_common()]
        shown = ", ".join(listed[:_KINDS_SHOWN]) + " and more" * (len(listed) > _KINDS_SHOWN)
        return self.remarks + [f"dropped from the map, as a site has no place for them: {shown}"] * bool(
            listed
        )

    def site(self, name: str) -> Site:
        return Site.of(name, self.waypoints.values(), self.lanes).with_lane_rules(self.lanes)


def make_rules(source: Record, kind: type[Rules], **values: Any) -> Rules:
    """Returns the rules that have a value, once they have proved sound."""
    return parse_as(replace(source, value={k: v for k, v in values.items() if v not in (None, "")}), kind)


def is_set(options: Record, key: str) -> bool:
    """Whether the key says anything. Editors write every key, with an empty value, zero or false."""
    return options.has(key) and str(options.value[key]).strip().lower() not in _UNSET


def text_of(options: Record, *keys: str) -> str:
    """Returns the first of these keys that holds a name or a number, or else empty text."""
    for key in keys:
        value = options.value[key] if options.has(key) else None
        if type(value) in (str, int) and str(value).strip() not in ("", "~", "null"):
            return options.field(key).as_name()
    return ""


def speed_of(options: Record, key: str) -> float | None:
    """Returns a speed limit. Zero or less means that there is none."""
    return speed if is_set(options, key) and (speed := options.field(key).as_number()) > 0 else None


def heights(floors: Collection[str]) -> dict[str, tuple[float, ...]]:
    """Returns each floor's z, from the bottom up. A lone floor has none."""
    ordered = sorted(floors, key=_bottom_up)
    return {floor: (storey * STOREY_METRES,) * (len(floors) > 1) for storey, floor in enumerate(ordered)}


def _bottom_up(floor: str) -> tuple[int, str]:
    """Returns a key that sorts floors as B2, L-1, G, L1, level-2, L10. The file sorts them as text."""
    digits = re.search(r"((?<![a-z]{2})-)?\d{1,6}", floor, re.IGNORECASE)  # After a word, "-" is no sign.
    number = int(digits[0]) if digits else 0
    return -abs(number) if re.match(r"b(asement)?[ _-]?\d", floor, re.IGNORECASE) else number, floor
