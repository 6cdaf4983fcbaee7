"""A site: a building's waypoints, the lanes between them, and the routes that people have taught there."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from shared.errors import InputError, did_you_mean
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.site.demonstrations import Demonstration
from shared.site.rules import NO_LANE_RULES, NO_WAYPOINT_RULES, FixtureActions, LaneRules, WaypointRules

MAX_WAYPOINTS = 100_000
MAX_METRES = 1e8  # leaves room for UTM coordinates

Lane = tuple[str, str]  # from one waypoint to another, by their ids


@dataclass(frozen=True, slots=True)
class Waypoint:
    id: str
    position: tuple[float, ...]  # metres: x, y and perhaps z
    floor: str = ""
    names: tuple[str, ...] = ()  # what people call it; those that a person gave come first
    captions: tuple[str, ...] = ()  # what it shows, evenly spaced clockwise from +y
    extra: Mapping[str, Any] = field(default_factory=dict)  # the keys of its record that we do not know
    rules: WaypointRules = NO_WAYPOINT_RULES
    imported_names: tuple[str, ...] = ()  # those of its names that came with the map

    @property
    def xy(self) -> tuple[float, float]:
        return self.position[0], self.position[1]

    @property
    def label(self) -> str:
        """How a message speaks of it."""
        return f"waypoint {self.id}" + "".join(f" ({name!r})" for name in self.names[:1] if name != self.id)

    @property
    def given_names(self) -> tuple[str, ...]:
        """The names that a person gave it."""
        return tuple(name for name in self.names if name not in self.imported_names)

    def with_names(self, given: Iterable[str], imported: Iterable[str]) -> "Waypoint":
        """Returns the waypoint with these names. One that is in both counts as given."""
        own = dict.fromkeys(given)
        others = tuple(name for name in dict.fromkeys(imported) if name not in own)
        return replace(self, names=(*own, *others), imported_names=others)

    @property
    def has_additions(self) -> bool:
        """Whether it has anything that people may have added to the imported map."""
        return bool(self.given_names or self.captions or self.extra)


@dataclass(frozen=True)
class Site:
    """One building, as an immutable value. An edit returns a new site."""

    name: str
    waypoints: Mapping[str, Waypoint] = field(default_factory=dict)  # by id, in the order of their file
    lanes: frozenset[Lane] = frozenset()  # the open ones; a two-way link is two lanes
    closed: frozenset[Lane] = frozenset()  # lanes that nobody may use until they are opened again
    demonstrations: tuple[Demonstration, ...] = ()  # as they were taught, the oldest first
    excluded: frozenset[str] = frozenset()  # ids that a research data set lists and leaves out of its graph
    folder: Path | None = field(default=None, compare=False)  # where people edit it, if they do
    # A lane's rules outlast it, so that it has its door again when someone draws it anew.
    lane_rules: Mapping[Lane, LaneRules] = field(default_factory=dict)
    fixture_actions: tuple[FixtureActions, ...] = ()  # what its vehicles do at doors, lifts and docks

    @classmethod
    def of(cls, name: str, waypoints: Iterable[Waypoint], lanes: Iterable[Lane]) -> "Site":
        """Returns a site with this map. A lane from a waypoint to itself is dropped."""
        return cls(name, {each.id: each for each in waypoints}, frozenset((a, b) for a, b in lanes if a != b))

    @cached_property
    def graph(self) -> Graph:
        """The waypoints by number and the open lanes, made ready for searching."""
        waypoints = self.waypoints.values()
        numbers = {name: number for number, name in enumerate(self.waypoints)}
        return Graph(
            self.name,
            list(numbers),
            [(*each.position, 0.0)[:3] for each in waypoints],
            (),
            self.excluded,
            one_way=((numbers[a], numbers[b]) for a, b in self.lanes),
            names=(each.names for each in waypoints),
            floors=(each.floor for each in waypoints),
        )

    @cached_property
    def captions(self) -> list[tuple[str, ...]]:
        """Each waypoint's captions, in the graph's order."""
        return [each.captions for each in self.waypoints.values()]

    @cached_property
    def episodes(self) -> list[Episode]:
        """The demonstrations as they can be driven on this map, without those that are set aside."""
        return [episode for each in self.demonstrations if (episode := each.on_map(self.graph))]

    def waypoint(self, name: str) -> Waypoint:
        if name not in self.waypoints:
            advice = did_you_mean(name, self.waypoints)
            raise InputError(f"the site {self.name} has no waypoint {name!r:.80}; {advice}")
        return self.waypoints[name]

    def rules(self, lane: Lane) -> LaneRules:
        return self.lane_rules.get(lane, NO_LANE_RULES)

    def lane_label(self, lane: Lane) -> str:
        """Returns how a message speaks of a lane."""
        a, b = (
            self.waypoints[end].label.removeprefix("waypoint ") if end in self.waypoints else end
            for end in lane
        )
        return f"the lane between {a} and {b}"

    def with_lane_rules(self, rules: Mapping[Lane, LaneRules]) -> "Site":
        """Returns the site with these rules as all of its lanes' rules."""
        kept = {
            (a, b): each
            for (a, b), each in rules.items()
            if each != NO_LANE_RULES and a != b and a in self.waypoints and b in self.waypoints
        }
        return replace(self, lane_rules=kept)

    def with_waypoints(self, *waypoints: Waypoint) -> "Site":
        """Returns the site with these waypoints added, or in the place of those that have their ids."""
        return replace(self, waypoints={**self.waypoints, **{each.id: each for each in waypoints}})

    def with_episodes(self, episodes: Iterable[Episode]) -> "Site":
        """Returns the site with those of the episodes that take place in it as its demonstrations."""
        own = tuple(Demonstration(episode) for episode in episodes if episode.scan == self.name)
        return self.with_demonstrations(own)

    def with_demonstrations(self, demonstrations: Iterable[Demonstration]) -> "Site":
        site = replace(self, demonstrations=tuple(demonstrations))
        if "graph" in vars(self):  # The map is the same, so the searches that it has cached still hold.
            vars(site)["graph"] = self.graph
        return site


def both_ways(links: Iterable[Lane]) -> frozenset[Lane]:
    return frozenset(lane for a, b in links for lane in ((a, b), (b, a)))
