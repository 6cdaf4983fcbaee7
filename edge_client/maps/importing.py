"""Imports a map file of any format that we read: as a new site, or as the new map of an existing one."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from edge_client.maps.free_space import FreeSpace
from edge_client.maps.map_file import read_map_file
from edge_client.maps.merging import merge
from edge_client.maps.nav2_graph import read_nav2_graph
from edge_client.maps.occupancy import Occupancy, read_occupancy, read_occupancy_file, stored_occupancy
from edge_client.maps.picture import draw_site
from edge_client.maps.rmf_graph import read_rmf_graph
from edge_client.maps.roadmap import Place, lay_roadmap, to_site
from shared.errors import InputError
from shared.site.edits import notes_on_demonstrations
from shared.site.model import MAX_WAYPOINTS, Site
from shared.site.store import Edited, SiteStore
from shared.storage import write_atomically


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
    elif kind == "rmf-graph":
        imported = ImportedMap(*read_rmf_graph(name, content))
    else:
        imported = ImportedMap(read_nav2_graph(name, content))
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
