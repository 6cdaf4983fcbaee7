"""Imports a map file of any format that we read: as a new site, or as the new map of an existing one.

What people added to an existing site is carried over to its new map.
"""

import math
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from scipy.spatial import KDTree

from edge_client.maps.graphs import lif, nav2, rmf
from edge_client.maps.map_file import read_map_file
from edge_client.maps.occupancy import (
    FreeSpace,
    Occupancy,
    read_occupancy,
    read_occupancy_file,
    stored_occupancy,
)
from edge_client.maps.picture import draw_site
from edge_client.maps.roadmap import Place, lay_roadmap, to_site
from shared.errors import InputError
from shared.site.edits import notes_on_demonstrations
from shared.site.model import MAX_WAYPOINTS, Lane, Site, Waypoint, both_ways
from shared.site.store import Edited, SiteStore
from shared.storage import write_atomically

SAME_PLACE = 1.0  # metres


@dataclass(frozen=True)
class RoadmapOptions:
    """How waypoints are laid on an occupancy map. Lengths are in metres."""

    radius: float = 0.25
    spacing: float = 3.0
    keepout: Path | None = None
    inside: Place | None = None

    def __post_init__(self) -> None:
        if not 0.01 <= self.radius <= 10:
            raise InputError(f"--radius is in metres, from 0.01 to 10, and cannot be {self.radius:g}")
        if not 0.25 <= self.spacing <= 100:
            raise InputError(f"--spacing is in metres, from 0.25 to 100, and cannot be {self.spacing:g}")
        if self.inside and not all(abs(metres) < 1e9 for metres in self.inside):
            raise InputError("--inside takes an x and a y in metres")


@dataclass(frozen=True)
class ImportedMap:
    """A site as a map file or a survey alone describes it, with what merging it into a stored one needs."""

    site: Site
    numbered: Collection[str] = ()  # the ids that we made up
    space: FreeSpace | None = None  # where the robot fits, if the map says
    backdrop: Occupancy | None = None
    notes: list[str] = field(default_factory=list)


def read_map(
    file: Path, name: str | None = None, options: RoadmapOptions | None = None, over: Path | None = None
) -> ImportedMap:
    """Reads a map file. `over` is an occupancy map to show beneath a graph."""
    kind, content = read_map_file(file)
    name = unicodedata.normalize("NFC", name or Path(file.name.removesuffix(".gz")).stem.strip())
    options = options or RoadmapOptions()
    if kind == "occupancy":
        imported = _lay_waypoints(file, name, read_occupancy(content), options)
    elif options != RoadmapOptions():
        raise InputError(
            f"{file}: is a graph; --radius, --spacing, --keepout and --inside are for occupancy maps"
        )
    else:
        graph = {"nav2-graph": nav2, "rmf-graph": rmf, "lif": lif}[kind].read_graph(content)
        imported = ImportedMap(graph.site(name), graph.numbered, notes=graph.notes())
    if not 0 < (size := len(imported.site.waypoints)) <= MAX_WAYPOINTS:
        raise InputError(f"{file}: has {size:,} waypoints, and a site has 1 to {MAX_WAYPOINTS:,}")
    if not imported.space and not imported.site.lanes:
        raise InputError(f"{file}: has no edges or lanes between its waypoints, so there is nowhere to go")
    return replace(imported, backdrop=read_occupancy_file(over)) if over else imported


def import_map(
    store: SiteStore, imported: ImportedMap, picture: Path | None = None, version: str | None = None
) -> tuple[Edited, list[str]]:
    """Stores a map as its site's, keeping what people have added there.

    Returns the edit and notes on it.
    """
    name, notes = imported.site.name, list[str]()

    def with_new_map(earlier: Site) -> Site:
        notes[:] = imported.notes
        if not earlier.waypoints and (others := store.names()):
            notes.append(f"{name} is a new site beside {others[0]}; to update that, add --scan {others[0]}")
        site = merge(
            earlier, imported.site, imported.numbered, store.demonstrated_lanes(name), imported.space, notes
        )
        if picture:  # first, so that nothing is stored if it cannot be written
            write_atomically(picture, draw_site(site, imported.backdrop or stored_occupancy(store, name)))
        return site

    backdrop = imported.backdrop.as_backdrop() if imported.backdrop else None
    edited = store.edit(name, with_new_map, backdrop, version)
    if any(
        old.has_additions for id_, old in edited.before.waypoints.items() if id_ not in edited.after.waypoints
    ):
        notes.append(
            f"waypoints that are gone, with what was added to them, are kept in {store.removed_file(name)}"
        )
    return edited, notes + notes_on_demonstrations(edited.before, edited.after)


def count_parts(site: Site) -> dict[str, int]:
    """Returns how many waypoints, two-way links, one-way lanes, named waypoints and captions a site has."""
    waypoints, one_way = site.waypoints.values(), sum((b, a) not in site.lanes for a, b in site.lanes)
    return {
        "waypoints": len(waypoints),
        "links": (len(site.lanes) - one_way) // 2,
        "one_way": one_way,
        "named": sum(bool(waypoint.names) for waypoint in waypoints),
        "captions": sum(bool(text) for waypoint in waypoints for text in waypoint.captions),
    }


def _lay_waypoints(file: Path, name: str, occupancy: Occupancy, options: RoadmapOptions) -> ImportedMap:
    if options.keepout:
        occupancy = occupancy.without(read_occupancy_file(options.keepout))
    notes: list[str] = []
    try:
        space = FreeSpace(occupancy, options.radius)
        site = to_site(name, lay_roadmap(space, options.spacing, options.inside, notes))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    if len(site.waypoints) == 1:
        notes.append("one waypoint covers it all; a smaller --spacing lays more")
    return ImportedMap(site, site.waypoints.keys(), space, occupancy, notes)


def merge(
    earlier: Site,
    fresh: Site,
    numbered: Collection[str],
    demonstrated: set[Lane],
    space: FreeSpace | None,
    notes: list[str],
) -> Site:
    """Returns the earlier site with the fresh map, and with its own names, captions, keys and closed lanes.

    The ids in `numbered` are ours and not the map's, so each gives way to the earlier id at its place. With a
    `space`, named waypoints and demonstrated lanes stay wherever the robot still fits.
    """
    used = {name for step in demonstrated for name in step}
    was = _match(earlier, fresh, numbered, space)
    ids = _lasting_ids(fresh, numbered, was, used | {*earlier.waypoints} if earlier.waypoints else set())
    lanes = {(ids[a], ids[b]) for a, b in fresh.lanes}
    waypoints: dict[str, Waypoint] = {}
    for name, new in fresh.waypoints.items():
        old = was.get(name, new)
        waypoints[ids[name]] = replace(_combined(old, new), id=ids[name])
        if old.names and (moved := math.dist(old.xy, new.xy)) > SAME_PLACE:
            notes.append(f"{_describe(old)} has moved by {moved:.1f} m, and keeps its names")

    closed = both_ways(earlier.closed) - earlier.lanes
    barred = closed | (both_ways(earlier.lanes) - earlier.lanes if space else frozenset())
    if bypassed := sorted({tuple(sorted(lane)) for lane in barred - both_ways(lanes)}):
        notes.append(
            f"closed or one-way lanes that the map no longer has: {len(bypassed)}, such as between "
            f"{' and '.join(bypassed[0])}. Check that no new lane runs there"
        )
    matched = {old.id for old in was.values()}
    for old in earlier.waypoints.values():
        if old.id not in matched and (old.has_additions or old.id in used):
            _keep_or_pass_on(old, waypoints, lanes, space, notes)
    if space:
        lanes = _with_earlier_lanes(lanes, earlier.lanes, demonstrated, waypoints, space)
    lanes -= closed
    if not space and (gone := sorted(lane for lane in earlier.lanes - lanes if {*lane} <= waypoints.keys())):
        a, b = gone[0]
        notes.append(f"lanes removed, as the map lacks them: {len(gone)}, such as from {a} to {b}")
    still_closed = frozenset(lane for lane in earlier.closed if {*lane} <= waypoints.keys())
    rules = {**earlier.lane_rules, **{(ids[a], ids[b]): each for (a, b), each in fresh.lane_rules.items()}}
    return replace(earlier, waypoints=waypoints, lanes=frozenset(lanes), closed=still_closed).with_lane_rules(
        rules
    )


def _match(
    earlier: Site, fresh: Site, numbered: Collection[str], space: FreeSpace | None
) -> dict[str, Waypoint]:
    """Returns, by a fresh waypoint's id, the earlier waypoint that it stands for, if any."""
    unmatched = dict(earlier.waypoints)
    was = {
        name: unmatched.pop(name) for name in fresh.waypoints if name not in numbered and name in unmatched
    }
    loose = [new for new in fresh.waypoints.values() if new.id in numbered]
    for old, new in _close_pairs(list(unmatched.values()), loose):
        if old.id in unmatched and new.id not in was and _in_sight(old, new, space):
            was[new.id] = unmatched.pop(old.id)
    return was


def _close_pairs(earlier: list[Waypoint], fresh: list[Waypoint]) -> Iterator[tuple[Waypoint, Waypoint]]:
    """Yields the pairs that are at the same place on one floor, the closest first."""
    if earlier and fresh:
        tree = KDTree([new.xy for new in fresh])
        metres, numbers = tree.query([old.xy for old in earlier], 64, distance_upper_bound=SAME_PLACE)
        rows, columns = (numbers < len(fresh)).nonzero()
        for _, a, b in sorted(zip(metres[rows, columns], rows, numbers[rows, columns], strict=True)):
            if _same_floor(earlier[a], fresh[b]):
                yield earlier[a], fresh[b]


def _lasting_ids(
    fresh: Site, numbered: Collection[str], was: dict[str, Waypoint], taken: set[str]
) -> dict[str, str]:
    """Returns each fresh waypoint's final id. A new place never gets one that is known for another."""
    ids, reserved = {}, taken | {*fresh.waypoints}
    numbers = count(len(taken) + 1)
    for name in fresh.waypoints:
        ids[name] = was[name].id if name in was else name
        if name in numbered and name not in was and name in taken:
            stem = name.rstrip("0123456789")
            ids[name] = next(f"{stem}{number}" for number in numbers if f"{stem}{number}" not in reserved)
    return ids


def _keep_or_pass_on(
    old: Waypoint, waypoints: dict[str, Waypoint], lanes: set[Lane], space: FreeSpace | None, notes: list[str]
) -> None:
    """Keeps a waypoint that the map no longer has, if the robot fits there, or passes its additions on."""
    on_its_floor = (new for new in waypoints.values() if _same_floor(old, new))
    nearest = sorted(on_its_floor, key=lambda new: math.dist(old.xy, new.xy))[:8]
    if space and (neighbour := next((new for new in nearest if space.passable(old.xy, new.xy)), None)):
        waypoints[old.id] = replace(old, position=old.xy)
        lanes |= both_ways([(old.id, neighbour.id)])
    elif nearest and math.dist(old.xy, (near := nearest[0]).xy) <= SAME_PLACE and _in_sight(old, near, space):
        if old.has_additions:
            waypoints[near.id] = _combined(old, near)
            notes.append(f"{_describe(old)} is gone; what was added to it is now at {near.id}")
    elif old.names:
        advice = f"; the nearest waypoint is {nearest[0].id}" if nearest else ""
        notes.append(f"{_describe(old)} is gone from the map, and its names with it{advice}")


def _with_earlier_lanes(
    lanes: set[Lane],
    earlier: frozenset[Lane],
    demonstrated: set[Lane],
    waypoints: dict[str, Waypoint],
    space: FreeSpace,
) -> set[Lane]:
    """Adds the demonstrated and the one-way lanes, since an occupancy map says nothing of directions."""
    one_way = {(a, b) for a, b in earlier if (b, a) not in earlier}
    still = [
        (a, b)
        for a, b in demonstrated & earlier | one_way
        if a in waypoints and b in waypoints and space.passable(waypoints[a].xy, waypoints[b].xy)
    ]
    return (lanes | both_ways(still)) - {(b, a) for a, b in one_way}


def _combined(old: Waypoint, new: Waypoint) -> Waypoint:
    return replace(
        new,
        floor=new.floor or old.floor,
        captions=new.captions or old.captions,
        extra={**old.extra, **new.extra},
    ).with_names((*old.given_names, *new.given_names), new.imported_names)


def _describe(waypoint: Waypoint) -> str:
    names = ", ".join(map(repr, waypoint.names))
    return f"waypoint {waypoint.id}" + f" ({names})" * bool(names)


def _in_sight(a: Waypoint, b: Waypoint, space: FreeSpace | None) -> bool:
    return space is None or space.in_sight(a.xy, b.xy)


def _same_floor(a: Waypoint, b: Waypoint) -> bool:
    return not a.floor or not b.floor or a.floor == b.floor
