"""The edits to a site, which the commands and the console both make. Each returns the new site.

None of them touches a file: `SiteStore.edit` applies one and stores the result.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count

from shared.errors import ConflictError, InputError, did_you_mean
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph, walk_faults
from shared.navigation.words import split_words
from shared.records import MAX_NAME_LENGTH
from shared.site.demonstrations import Demonstration, State
from shared.site.model import MAX_WAYPOINTS, Lane, Site, Waypoint, both_ways
from shared.site.rules import LaneRules
from shared.site.waypoints import MAX_NAMES

_FATES: dict[State, str] = {
    "detour": "demonstrations that now take a detour",
    "aside": "demonstrations that are set aside until there is a way again",
    "taught": "demonstrations that are back as they were taught",
}


def add_names(site: Site, waypoint: str, names: Iterable[str]) -> Site:
    return site.with_waypoints(with_more_names(site.waypoint(waypoint), names))


def with_more_names(place: Waypoint, names: Iterable[str]) -> Waypoint:
    """Returns the waypoint with names that a person gives it. One that it has takes the new spelling."""
    given = {_name_key(name): name for name in (*place.given_names, *map(_tidy_name, names))}
    imported = [name for name in place.imported_names if _name_key(name) not in given]
    if len(given) + len(imported) > MAX_NAMES:
        raise InputError(f"a waypoint has at most {MAX_NAMES} names")
    return place.with_names(given.values(), imported)


def remove_names(site: Site, waypoint: str, names: Iterable[str]) -> Site:
    place = site.waypoint(waypoint)
    held, unwanted = (
        {_name_key(name): name for name in place.names},
        {_name_key(name): name for name in names},
    )
    for key, name in unwanted.items():
        if held.pop(key, None) is None:
            raise InputError(f"{waypoint!r} is not called {name!r}; {did_you_mean(name, held.values())}")
    given, imported = (
        [name for name in some if _name_key(name) in held]
        for some in (place.given_names, place.imported_names)
    )
    return site.with_waypoints(place.with_names(given, imported))


def add_captions(site: Site, captions: Mapping[tuple[str, int], str], directions: int) -> Site:
    """Fills in captions by waypoint and direction, where there is none yet and the waypoint still exists."""
    changed: dict[str, Waypoint] = {}
    for (name, direction), text in captions.items():
        if text and (place := changed.get(name) or site.waypoints.get(name)):
            texts = list(place.captions or [""] * directions)
            if texts[direction : direction + 1] == [""]:
                texts[direction] = text
                changed[name] = replace(place, captions=tuple(texts))
    return site.with_waypoints(*changed.values())


def add_waypoint(site: Site, x: float, y: float, beside: str, reserved: Collection[str] = ()) -> Site:
    """Adds a last waypoint, linked to `beside` and on its floor, with an id that is not `reserved`."""
    if len(site.waypoints) >= MAX_WAYPOINTS:
        raise InputError(f"a site has at most {MAX_WAYPOINTS:,} waypoints")
    other = site.waypoint(beside)
    name = next(n for n in map("p{}".format, count(1)) if n not in site.waypoints and n not in reserved)
    added = site.with_waypoints(Waypoint(name, (x, y, *other.position[2:]), other.floor))
    return replace(added, lanes=site.lanes | both_ways([(name, beside)]))


def move_waypoint(site: Site, waypoint: str, x: float, y: float) -> Site:
    place = site.waypoint(waypoint)
    return site.with_waypoints(replace(place, position=(x, y, *place.position[2:])))


def remove_waypoint(site: Site, waypoint: str) -> Site:
    gone = site.waypoint(waypoint)
    left = {name: each for name, each in site.waypoints.items() if each is not gone}
    touching = {lane for lane in site.lanes | site.closed if waypoint in lane}
    smaller = replace(site, waypoints=left, lanes=site.lanes - touching, closed=site.closed - touching)
    return _checked(smaller.with_lane_rules(site.lane_rules))


def set_lanes(site: Site, a: str, b: str, lanes: Iterable[Lane], closed: bool = False) -> Site:
    """Replaces the lanes between two waypoints. A new direction takes the other's speed limit."""
    if site.waypoint(a) is site.waypoint(b):
        raise InputError("a lane needs two different waypoints")
    between, lanes, rules = both_ways([(a, b)]), frozenset(lanes), dict(site.lane_rules)
    for start, end in lanes - site.lanes - site.closed - rules.keys():
        opposite = site.rules((end, start))
        rules[start, end] = LaneRules(opposite.speed_limit, opposite.speed_percent)
    site = site.with_lane_rules(rules)
    opened, shut = ((), lanes) if closed else (lanes, ())
    return _checked(
        replace(site, lanes=(site.lanes - between).union(opened), closed=(site.closed - between).union(shut))
    )


def set_closed(site: Site, a: str, b: str, closed: bool) -> Site:
    """Closes or opens the lanes between two waypoints, both ways. A one-way lane keeps its direction."""
    ends = site.waypoint(a).id, site.waypoint(b).id
    if not (lanes := both_ways([ends]) & (site.lanes | site.closed)):
        others = {end for lane in site.lanes | site.closed if a in lane for end in lane} - {a}
        raise InputError(f"there is no lane between {a!r} and {b!r}; {did_you_mean(b, others)}")
    return set_lanes(site, a, b, lanes, closed)


def teach(site: Site, episode: Episode, replaces: str | None = None) -> Site:
    """Adds a demonstration as the newest, which is the one that counts. `replaces` is another one's key.

    It halts at its stops alone: any other place at which its path turns back is one to pass.
    """
    if not split_words(episode.instruction):
        raise InputError("type the instruction that this route is for")
    check_route(site.graph, episode.path, episode.stops)
    old = _demonstration(site, replaces) if replaces else None
    if not any(episode.past):
        turns = replace(episode, past=()).implied_stops[: -len(episode.stops)]
        episode = replace(episode, past=(turns,) if turns else ())
    shown = old.on_map(site.graph) if old else None
    if old and shown and (shown.path, shown.stops) == (episode.path, episode.stops):
        # Only its words were edited, so a detour stays one.
        episode = replace(episode, path=old.taught.path, stops=old.taught.stops)
    new = Demonstration(replace(episode, instruction=episode.instruction.strip()))
    same = [each for each in site.demonstrations if each is old or each.key == new.key]
    others = [each for each in site.demonstrations if not any(each is other for other in same)]
    return site.with_demonstrations([*others, replace(new, record=old.record if old else None)])


def forget(site: Site, key: str) -> Site:
    gone = _demonstration(site, key)
    return site.with_demonstrations(each for each in site.demonstrations if each is not gone)


def check_route(graph: Graph, route: Sequence[str], stops: Sequence[str]) -> None:
    """Refuses a route that cannot be driven, or that does not pass its stops in order and end at the last."""
    if faults := walk_faults(graph, route):
        raise InputError(f"that route cannot be driven: {faults[0]}")
    reached = 0
    for stop in stops:
        if stop not in route[reached:] or stops[-1] != route[-1]:
            raise InputError("a route passes its stops in their order, and ends at the last")
        reached = route.index(stop, reached)


def notes_on_demonstrations(before: Site, after: Site) -> list[str]:
    """Returns notes on how a change of the map has changed what the demonstrations mean."""
    if (before.lanes, before.waypoints.keys()) == (after.lanes, after.waypoints.keys()):
        return []
    changed = Counter(
        each.state(after.graph)
        for each in after.demonstrations
        if each.on_map(after.graph) != (each.on_map(before.graph) if before.waypoints else each.taught)
    )
    return [f"{_FATES[state]}: {number}" for state, number in changed.items()]


def notes_on_names(site: Site, waypoint: str, names: Iterable[str]) -> list[str]:
    """Returns a note for each other waypoint that has one of these names."""
    keys = set(map(_name_key, names))
    return [
        f"{other.id!r} is called {name!r} too, so a plan to go there may be unsure"
        for other in site.waypoints.values()
        for name in other.names
        if other.id != waypoint and _name_key(name) in keys
    ]


def _demonstration(site: Site, key: str) -> Demonstration:
    if found := next((each for each in site.demonstrations if each.key == key), None):
        return found
    raise ConflictError


def _checked(site: Site) -> Site:
    """Refuses a map that could not be read again."""
    if not site.waypoints or (len(site.waypoints) > 1 and not site.lanes | site.closed):
        raise InputError("that would leave the map without any lane, so it was not done")
    return site


def _tidy_name(name: str) -> str:
    tidy = unicodedata.normalize("NFC", " ".join(name.split()))
    if len(tidy) > MAX_NAME_LENGTH or not any(map(str.isalnum, tidy)):
        raise InputError(f"{name[:60]!r}: a name has letters or digits, and {MAX_NAME_LENGTH} at most")
    if {"Cc", "Cs"} & set(map(unicodedata.category, tidy)):
        raise InputError(f"{name!r}: a name is UTF-8 text without control characters")
    return tidy


def _name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())
