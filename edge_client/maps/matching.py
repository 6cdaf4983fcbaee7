"""Finds which waypoints of a newer map stand for those of an earlier one, and gives the others their ids."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count

from scipy.spatial import KDTree

from edge_client.maps.occupancy import FreeSpace
from shared.site.model import Site, Waypoint

SAME_PLACE = 1.0  # metres


def match(earlier: Site, fresh: Site, numbered: Collection[str], space: FreeSpace | None) -> dict[str, str]:
    """Returns the earlier id of each fresh waypoint that has one.

    The map's own ids count first. The ids in `numbered` are ours, so only their places count.
    """
    was = {name: name for name in fresh.waypoints if name not in numbered and name in earlier.waypoints}
    unmatched = {name: old for name, old in earlier.waypoints.items() if name not in was}
    loose = [new for name, new in fresh.waypoints.items() if name not in was]
    for old, new in _close_pairs(list(unmatched.values()), loose):
        if old.id in unmatched and new.id not in was and (not space or space.in_sight(old.xy, new.xy)):
            was[new.id] = unmatched.pop(old.id).id
    return was


def lasting_ids(
    fresh: Site, numbered: Collection[str], was: Mapping[str, str], taken: set[str]
) -> dict[str, str]:
    """Returns each fresh waypoint's final id. We never give a new place one that is known for another."""
    ids, reserved = {}, taken | {*fresh.waypoints}
    numbers = count(len(taken) + 1)
    for name in fresh.waypoints:
        ids[name] = was.get(name, name) if name in numbered else name
        if name in numbered and name not in was and name in taken:
            stem = name.rstrip("0123456789")
            ids[name] = next(f"{stem}{number}" for number in numbers if f"{stem}{number}" not in reserved)
    return ids


def renamed(site: Site, ids: Mapping[str, str]) -> Site:
    """Returns the site with other ids for the waypoints in `ids`."""

    def lane(a: str, b: str) -> tuple[str, str]:
        return ids.get(a, a), ids.get(b, b)

    waypoints = (replace(each, id=ids.get(each.id, each.id)) for each in site.waypoints.values())
    return replace(
        site,
        waypoints={each.id: each for each in waypoints},
        lanes=frozenset(lane(*each) for each in site.lanes),
        closed=frozenset(lane(*each) for each in site.closed),
        lane_rules={lane(*each): rules for each, rules in site.lane_rules.items()},
    )


def same_floor(a: Waypoint, b: Waypoint) -> bool:
    return not a.floor or not b.floor or a.floor == b.floor


def _close_pairs(earlier: list[Waypoint], fresh: list[Waypoint]) -> Iterator[tuple[Waypoint, Waypoint]]:
    """Yields the pairs that are at the same place on one floor, the closest first."""
    if earlier and fresh:
        tree = KDTree([new.xy for new in fresh])
        metres, numbers = tree.query([old.xy for old in earlier], 64, distance_upper_bound=SAME_PLACE)
        rows, columns = (numbers < len(fresh)).nonzero()
        for _, a, b in sorted(zip(metres[rows, columns], rows, numbers[rows, columns], strict=True)):
            if same_floor(earlier[a], fresh[b]):
                yield earlier[a], fresh[b]
