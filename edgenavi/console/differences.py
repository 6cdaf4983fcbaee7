"""The difference that an edit made to a site, part by part, so that it can be undone among others' edits.

A part is a waypoint without its names, one name, the link between two waypoints, a lane's rules, or a
demonstration. Its value is None while the site lacks it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from shared.errors import ConflictError
from shared.site.demonstrations import Demonstration
from shared.site.model import Lane, Site, Waypoint, both_ways
from shared.site.rules import NO_LANE_RULES


class Part(NamedTuple):
    kind: Literal["waypoint", "name", "link", "rules", "demonstration"]
    id: str  # of the waypoint, or the demonstration's key
    other: str = ""  # the name, or the other end

    @property
    def waypoints(self) -> tuple[str, ...]:
        """The waypoints without which it cannot be."""
        ends = self.id, self.other
        return {"name": ends[:1], "link": ends, "rules": ends}.get(self.kind, ())


Values = Mapping[Part, Any]


class Difference(NamedTuple):
    before: Values
    after: Values  # of the same parts

    def inverse(self) -> "Difference":
        return Difference(self.after, self.before)


class Link(NamedTuple):
    lanes: frozenset[Lane]
    closed: frozenset[Lane]


@dataclass(frozen=True)
class Taught:
    """A demonstration, which is the same before and after it is stored, though it gets an id there."""

    key: str
    demonstration: Demonstration = field(compare=False)


class Parts:
    """A site, seen as its parts."""

    def __init__(self, site: Site) -> None:
        self.site = site

    @cached_property
    def _demonstrations(self) -> dict[str, Demonstration]:
        return {each.key: each for each in self.site.demonstrations}

    def __getitem__(self, part: Part) -> Any:
        site, waypoint = self.site, self.site.waypoints.get(part.id)
        match part.kind:
            case "waypoint":
                return waypoint and waypoint.with_names((), ())
            case "name":
                if waypoint is None or part.other not in waypoint.names:
                    return None
                return "imported" if part.other in waypoint.imported_names else "given"
            case "rules":
                return site.lane_rules.get((part.id, part.other))
            case "link":
                pair = both_ways([(part.id, part.other)])
                link = Link(pair & site.lanes, pair & site.closed)
                return link if link.lanes or link.closed else None
            case "demonstration":
                found = self._demonstrations.get(part.id)
                return found and Taught(part.id, found)

    def difference_to(self, later: "Parts") -> Difference:
        changed = [part for part in self._candidates(later) if self[part] != later[part]]
        return Difference({part: self[part] for part in changed}, {part: later[part] for part in changed})

    def misfits(self, values: Values) -> set[Part]:
        """Returns the parts that cannot take these values: each would leave a part without its waypoint."""
        site = self.site
        gone = {part.id for part, value in values.items() if part.kind == "waypoint" and value is None}
        held = [
            Part("name", id_, name) for id_ in gone & {*site.waypoints} for name in site.waypoints[id_].names
        ]
        held += [_link(lane) for lane in site.lanes | site.closed if not gone.isdisjoint(lane)]
        needed = gone & {id_ for part in held if part not in values for id_ in part.waypoints}
        there = {part.id for part in values if part.kind == "waypoint"}.union(site.waypoints) - (
            gone - needed
        )
        return {Part("waypoint", id_) for id_ in needed} | {
            part for part, value in values.items() if value and not there.issuperset(part.waypoints)
        }

    def with_values(self, values: Values) -> Site:
        """Returns the site with these values, among which there are no misfits."""
        site = self.site
        waypoints, lanes, closed = dict(site.waypoints), set(site.lanes), set(site.closed)
        rules, demonstrations = dict(site.lane_rules), list(site.demonstrations)
        for part, value in sorted(values.items(), key=lambda item: item[0].kind != "waypoint"):
            if value == self[part]:
                continue
            waypoint = waypoints.get(part.id)
            if part.kind == "waypoint" and value:
                waypoints[part.id] = (
                    value.with_names(waypoint.given_names, waypoint.imported_names) if waypoint else value
                )
            elif part.kind == "waypoint":
                del waypoints[part.id]
            elif part.kind == "name" and waypoint:
                waypoints[part.id] = _with_name(waypoint, part.other, value)
            elif part.kind == "rules":
                rules[part.id, part.other] = value or NO_LANE_RULES
            elif part.kind == "link":
                for held, wanted in zip((lanes, closed), value or ((), ()), strict=True):
                    held -= both_ways([(part.id, part.other)])
                    held.update(wanted)
            elif part.kind == "demonstration":
                demonstrations = [each for each in demonstrations if each.key != part.id]
                demonstrations += [value.demonstration] if value else []
        if not waypoints or (len(waypoints) > 1 and not lanes | closed):  # Such a map could not be read.
            raise ConflictError
        site = replace(site, waypoints=waypoints, lanes=frozenset(lanes), closed=frozenset(closed))
        return site.with_lane_rules(rules).with_demonstrations(demonstrations)

    def describe(self, part: Part, value: Any, label: Callable[[str], str]) -> str:
        """Returns, as a noun phrase, the edit that would give the part this value."""
        now = self[part]
        match part.kind:
            case "waypoint":
                if now and value:
                    return f"the move of {label(part.id)}"
                thing = label(part.id)
            case "name":
                thing = f"the name “{part.other}” of waypoint {part.id}"
            case "link":
                thing = f"the lane between {label(part.id)} and {label(part.other)}"
                if now and value and bool(now.lanes) == bool(value.lanes):
                    return f"the direction of {thing}"
                if now and value:
                    return f"the {'reopening' if value.lanes else 'closing'} of {thing}"
            case "rules":
                thing = f"the rules of the lane from {label(part.id)} to {label(part.other)}"
            case "demonstration":
                thing = f"the route taught for “{(value or now).demonstration.taught.instruction[:200]}”"
        return thing if value else f"the removal of {thing}"

    def _candidates(self, later: "Parts") -> Iterator[Part]:
        """Yields the parts that may differ, without a look at each of a large site's."""
        one, other = self.site, later.site
        for id_ in {**one.waypoints, **other.waypoints}:
            if (pair := (one.waypoints.get(id_), other.waypoints.get(id_)))[0] != pair[1]:
                yield Part("waypoint", id_)
                yield from (Part("name", id_, name) for each in pair if each for name in each.names)
        yield from map(_link, sorted((one.lanes ^ other.lanes) | (one.closed ^ other.closed)))
        for lane in {**one.lane_rules, **other.lane_rules}:
            if one.rules(lane) != other.rules(lane):
                yield Part("rules", *lane)
        if one.demonstrations != other.demonstrations:
            for key in sorted(self._demonstrations.keys() ^ later._demonstrations.keys()):
                yield Part("demonstration", key)


def _with_name(waypoint: Waypoint, name: str, source: str | None) -> Waypoint:
    def names(held: tuple[str, ...], kind: str) -> list[str]:
        return [each for each in held if each != name] + [name] * (source == kind)

    return waypoint.with_names(
        names(waypoint.given_names, "given"), names(waypoint.imported_names, "imported")
    )


def _link(lane: Lane) -> Part:
    return Part("link", min(lane), max(lane))
