"""Carries what people added to a site over to its new waypoints, when the map is imported again."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from scipy.spatial import KDTree

from edge_client.maps.free_space import FreeSpace
from edge_client.maps.lanes import Lane, both_ways, lanes_of, with_lanes
from edge_client.maps.waypoint_file import Waypoint

SAME_PLACE = 1.0  # metres
_FROM_THE_MAP = {"id", "position", "links", "one_way", "floor"}


@dataclass
class Merged:
    waypoints: list[Waypoint]
    removed: list[Waypoint] = field(default_factory=list)  # earlier ones, whose additions found no place
    notes: list[str] = field(default_factory=list)


def merge(
    earlier: list[Waypoint],
    fresh: list[Waypoint],
    numbered: set[str],
    walked: set[Lane],
    space: FreeSpace | None = None,
) -> Merged:
    """The ids in `numbered` are ours and not the map's: each gives way to the earlier id at its place.

    `walked` holds the steps of demonstrations. With a `space`, these and the named waypoints stay
    wherever the robot still fits.
    """
    if not earlier:
        return Merged(fresh)
    used = {name for step in walked for name in step}
    sees = (lambda a, b: space.in_sight(_xy(a), _xy(b))) if space else lambda a, b: True
    was = _match(earlier, fresh, numbered, sees)
    ids = _lasting_ids(fresh, numbered, was, used | {waypoint["id"] for waypoint in earlier})
    lanes = {(ids[a], ids[b]) for a, b in lanes_of(fresh)}
    merged = Merged([_combined(was.get(new["id"], {}), new) | {"id": ids[new["id"]]} for new in fresh])
    for new in fresh:
        old = was.get(new["id"], {})
        if old.get("names") and (moved := math.dist(_xy(old), _xy(new))) > SAME_PLACE:
            merged.notes.append(f"{_describe(old)} has moved by {moved:.1f} m, and keeps its names")
    before = lanes_of(earlier)
    # The console lists the lanes that a person has closed under this key.
    closed = both_ways((old["id"], b) for old in earlier for b in old.get("closed") or ()) - before
    barred = closed | (both_ways(before) - before if space else set())
    if bypassed := sorted({tuple(sorted(lane)) for lane in barred - both_ways(lanes)}):
        merged.notes.append(
            f"closed or one-way lanes that the map no longer has: {len(bypassed)}, such as between "
            f"{' and '.join(bypassed[0])}. Check that no new lane runs there"
        )
    matched = {old["id"] for old in was.values()}
    for old in earlier:
        if old["id"] not in matched and (_additions(old) or old["id"] in used):
            _find_a_place(old, merged, lanes, space, sees)
    if space:
        lanes = _with_earlier_lanes(lanes, before, walked, merged.waypoints, space)
    lanes -= closed
    kept = {waypoint["id"] for waypoint in merged.waypoints}
    if not space and (gone := sorted(lane for lane in before - lanes if kept.issuperset(lane))):
        a, b = gone[0]
        merged.notes.append(f"lanes removed, as the map lacks them: {len(gone)}, such as from {a} to {b}")
    merged.waypoints = with_lanes(merged.waypoints, lanes)
    return merged


def _match(
    earlier: list[Waypoint],
    fresh: list[Waypoint],
    numbered: set[str],
    sees: Callable[[Waypoint, Waypoint], bool],
) -> dict[str, Waypoint]:
    """The earlier waypoint that each fresh one stands for, if any."""
    unmatched = {old["id"]: old for old in earlier}
    was = {name: unmatched.pop(name) for name in {new["id"] for new in fresh} - numbered if name in unmatched}
    loose = [new for new in fresh if new["id"] in numbered]
    for old, new in _close_pairs(list(unmatched.values()), loose):
        if old["id"] in unmatched and new["id"] not in was and sees(old, new):
            was[new["id"]] = unmatched.pop(old["id"])
    return was


def _close_pairs(earlier: list[Waypoint], fresh: list[Waypoint]) -> Iterator[tuple[Waypoint, Waypoint]]:
    """On one floor, the closest first."""
    if earlier and fresh:
        near = KDTree(list(map(_xy, fresh))).query(
            list(map(_xy, earlier)), 64, distance_upper_bound=SAME_PLACE
        )
        rows, columns = (near[1] < len(fresh)).nonzero()
        for _, a, b in sorted(zip(near[0][rows, columns], rows, near[1][rows, columns], strict=True)):
            if _same_floor(earlier[a], fresh[b]):
                yield earlier[a], fresh[b]


def _lasting_ids(
    fresh: list[Waypoint], numbered: set[str], was: dict[str, Waypoint], taken: set[str]
) -> dict[str, str]:
    """A new place never gets an id that a demonstration or a person knows for another."""
    ids, reserved = {}, taken | {new["id"] for new in fresh}
    numbers = count(len(taken) + 1)
    for name in (new["id"] for new in fresh):
        ids[name] = was[name]["id"] if name in was else name
        if name in numbered and name not in was and name in taken:
            stem = name.rstrip("0123456789")
            ids[name] = next(f"{stem}{number}" for number in numbers if f"{stem}{number}" not in reserved)
    return ids


def _find_a_place(
    old: Waypoint,
    merged: Merged,
    lanes: set[Lane],
    space: FreeSpace | None,
    sees: Callable[[Waypoint, Waypoint], bool],
) -> None:
    """For a waypoint that the map no longer has: it stays, or hands its additions on, or is set aside."""
    nearest = sorted(
        (new for new in merged.waypoints if _same_floor(old, new)),
        key=lambda new: math.dist(_xy(old), _xy(new)),
    )[:8]
    if space and (way := next((new for new in nearest if space.passable(_xy(old), _xy(new))), None)):
        merged.waypoints.append(old | {"position": _xy(old)})
        lanes |= both_ways([(old["id"], way["id"])])
    elif _additions(old):
        heir = next((new for new in nearest if math.dist(_xy(old), _xy(new)) <= SAME_PLACE), None)
        if heir and sees(old, heir):
            if any(heir.get(key, old[key]) != old[key] for key in _additions(old) - {"names"}):
                merged.removed.append(old)
            heir |= _combined(old, heir)
            merged.notes.append(f"{_describe(old)} is gone; what was added to it is now at {heir['id']}")
        else:
            merged.removed.append(old)
            if old.get("names"):
                advice = f"; the nearest waypoint is {nearest[0]['id']}" if nearest else ""
                merged.notes.append(f"{_describe(old)} is gone from the map, and its names with it{advice}")


def _with_earlier_lanes(
    lanes: set[Lane], earlier: set[Lane], walked: set[Lane], waypoints: Sequence[Waypoint], space: FreeSpace
) -> set[Lane]:
    """An occupancy map says nothing of directions, so one-way lanes are additions too."""
    at = {waypoint["id"]: _xy(waypoint) for waypoint in waypoints}
    one_way = {(a, b) for a, b in earlier if (b, a) not in earlier}
    still = [
        (a, b) for a, b in walked & earlier | one_way if a in at and b in at and space.passable(at[a], at[b])
    ]
    return (lanes | both_ways(still)) - {(b, a) for a, b in one_way}


def _combined(old: Waypoint, new: Waypoint) -> Waypoint:
    names = list(dict.fromkeys([*(old.get("names") or ()), *(new.get("names") or ())]))
    return old | new | ({"names": names} if names else {})


def _additions(waypoint: Waypoint) -> set[str]:
    return {key for key in waypoint.keys() - _FROM_THE_MAP if waypoint[key] not in (None, [])}


def _describe(waypoint: Waypoint) -> str:
    names = ", ".join(map(repr, waypoint.get("names") or ()))
    return f"waypoint {waypoint['id']}" + f" ({names})" * bool(names)


def _same_floor(a: Waypoint, b: Waypoint) -> bool:
    return "floor" not in a or "floor" not in b or a["floor"] == b["floor"]


def _xy(waypoint: Waypoint) -> list[float]:
    return list(waypoint["position"][:2])
