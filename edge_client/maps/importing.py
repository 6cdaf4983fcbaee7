"""Imports a map file of any format that we read: as a new site, or as the new map of an existing one.

`read_map` reads the file with the site's settings, `preview_import` says what storing it would do, and
`import_map` stores it. People's edits are carried over, and none goes without their leave.
"""

import unicodedata
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from edge_client.maps import likeness
from edge_client.maps.floor import fill_specks, without_paper
from edge_client.maps.graphs import lif, nav2, rmf
from edge_client.maps.map_file import Format, read_map_file
from edge_client.maps.merging import FreshMap, merge, start_afresh
from edge_client.maps.obstacles import obstacle_warnings
from edge_client.maps.occupancy import (
    FREE,
    OCCUPIED,
    UNKNOWN,
    FreeSpace,
    Occupancy,
    read_occupancy,
    read_occupancy_file,
    stored_keepout,
    stored_occupancy,
)
from edge_client.maps.picture import draw_site
from edge_client.maps.roadmap import Coverage, Place, lay_roadmap, to_site
from shared.errors import InputError
from shared.records import Record
from shared.site.edits import notes_on_demonstrations
from shared.site.imports import ImportRecord, ImportSettings
from shared.site.model import MAX_WAYPOINTS, Site
from shared.site.store import Edited, SiteStore
from shared.storage import write_atomically

_NOTED_AREA, _NOTED_SHARE = 4.0, 0.01  # Less floor than these, in square metres and of all, needs no note.


@dataclass(frozen=True)
class ImportOptions:
    """What someone asks of an import. Where they say nothing, the site's last import counts."""

    radius: float | None = None  # metres
    spacing: float | None = None
    keepout: Path | None = None
    inside: Place | None = None
    vehicle_type: str | None = None
    over: Path | None = None  # an occupancy map to show beneath a graph
    reset_settings: bool = False  # Then the defaults count, and not the last import.
    keep_edits: bool | None = None  # by default, unless the map shows another building

    def __post_init__(self) -> None:
        if self.radius is not None and not 0.01 <= self.radius <= 10:
            raise InputError(f"the robot's radius is from 0.01 to 10 m, and cannot be {self.radius:g}")
        if self.spacing is not None and not 0.25 <= self.spacing <= 100:
            raise InputError(
                f"the spacing of waypoints is from 0.25 to 100 m, and cannot be {self.spacing:g}"
            )
        if self.inside and not all(abs(metres) < 1e9 for metres in self.inside):
            raise InputError("the point inside the area is an x and a y in metres")

    def over_settings(self, last: ImportSettings) -> ImportSettings:
        asked = {key: getattr(self, key) for key in last.__struct_fields__}
        asked["keepout"] = self.keepout and self.keepout.name
        return structs.replace(last, **{key: value for key, value in asked.items() if value is not None})


@dataclass(frozen=True)
class ImportedMap:
    """A site as a map file or a survey alone describes it, with what storing it needs."""

    fresh: FreshMap
    settings: ImportSettings
    keepout: Occupancy | None = None
    backdrop: Occupancy | None = None
    notes: list[str] = field(default_factory=list)
    is_another_building: bool = False
    keeps_edits: bool = True
    coverage: Coverage | None = None  # of an occupancy map


@dataclass(frozen=True)
class Preview:
    """What an import does to a site."""

    site: Site
    losses: list[str]  # what people added or changed, and cannot be kept
    notes: list[str]
    is_another_building: bool
    record: ImportRecord

    @property
    def needs_confirming(self) -> bool:
        return bool(self.losses) or self.is_another_building


class UnconfirmedImportError(InputError):
    """An import would lose something, so nothing was stored."""

    def __init__(self, preview: Preview) -> None:
        super().__init__(f"nothing was imported, as {describe_losses(preview)}")
        self.preview = preview


def describe_losses(preview: Preview) -> str:
    """Returns why an import needs confirming, as a clause."""
    if preview.is_another_building:
        return f"this map shows another building than {preview.site.name}, or the same in another frame"
    return f"some of what was done to {preview.site.name} cannot be kept"


def read_map(
    store: SiteStore, file: Path, name: str | None = None, options: ImportOptions | None = None
) -> ImportedMap:
    """Reads a map file for the site `name`, which is by default the file's name. Nothing is stored."""
    kind, content = read_map_file(file)
    name = unicodedata.normalize("NFC", name or Path(file.name.removesuffix(".gz")).stem.strip())
    options = options or ImportOptions()
    if options.vehicle_type and kind != "lif":
        raise InputError(f"{file}: has no vehicle types to choose from, as only LIF files do")
    if kind == "occupancy":
        imported = _read_occupancy_map(store, name, content, options)
    else:
        imported = _read_graph(store, name, kind, content, options)
    if not 0 < (size := len(imported.fresh.site.waypoints)) <= MAX_WAYPOINTS:
        raise InputError(f"{file}: has {size:,} waypoints, and a site has 1 to {MAX_WAYPOINTS:,}")
    if not imported.fresh.space and not imported.fresh.site.lanes:
        raise InputError(f"{file}: has no edges or lanes between its waypoints, so there is nowhere to go")
    keeps_edits = not imported.is_another_building if options.keep_edits is None else options.keep_edits
    return replace(imported, keeps_edits=keeps_edits)


def preview_import(store: SiteStore, imported: ImportedMap) -> Preview:
    """Returns what `import_map` would do, and stores nothing."""
    return _preview(store, imported, store.read_editable(imported.fresh.site.name))


def import_map(
    store: SiteStore,
    imported: ImportedMap,
    picture: Path | None = None,
    version: str | None = None,
    confirmed: bool = False,
) -> tuple[Edited, Preview]:
    """Stores a map as its site's, with the edits that people have made there.

    Unless it is `confirmed`, an import that would lose any raises `UnconfirmedImportError`.
    """
    name, previews = imported.fresh.site.name, []

    def with_new_map(earlier: Site) -> tuple[Site, ImportRecord]:
        previews.append(preview := _preview(store, imported, earlier))
        if preview.needs_confirming and not confirmed:
            raise UnconfirmedImportError(preview)
        if picture:  # first, so that nothing is stored if it cannot be written
            write_atomically(picture, draw_site(preview.site, _backdrop(store, imported)))
        return preview.site, preview.record

    copy = store.next_copy(name)
    edited, done = store.replace_map(name, with_new_map, version), previews[-1]
    return edited, replace(
        done, notes=done.notes + [f"the site as it was is kept in {copy}"] * done.record.is_lossy
    )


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


def _preview(store: SiteStore, imported: ImportedMap, earlier: Site) -> Preview:
    name, fresh = earlier.name, imported.fresh
    original, demonstrated = store.read_original(name), store.demonstrated_lanes(name)
    if earlier.waypoints and imported.keeps_edits:
        floor = _stored_picture(store, name) if fresh.space else None
        space = FreeSpace(floor, store.read_import_settings(name).radius) if floor else None
        merged = merge(original, earlier, fresh, demonstrated, space)
    else:
        merged = start_afresh(original, earlier, fresh, demonstrated)
    if len(merged.site.waypoints) > MAX_WAYPOINTS or (
        fresh.site.lanes and not merged.site.lanes | merged.site.closed
    ):
        raise InputError(
            f"with its edits, {name} would have no lanes or too many waypoints; import it without them"
        )
    notes = imported.notes + merged.notes + notes_on_demonstrations(earlier, merged.site)
    if (backdrop := _backdrop(store, imported)) and not fresh.space:
        notes += obstacle_warnings(backdrop, Site(name) if imported.backdrop else earlier, merged.site)
    is_another = imported.is_another_building and not imported.keeps_edits
    mask, picture = (each.as_backdrop() if each else None for each in (imported.keepout, backdrop))
    record = ImportRecord(
        merged.original, imported.settings, mask, picture, bool(merged.losses) or is_another
    )
    return Preview(merged.site, merged.losses, notes, is_another, record)


def _backdrop(store: SiteStore, imported: ImportedMap) -> Occupancy | None:
    """Returns the picture that the site will be drawn over. Another building does not get the earlier one."""
    if imported.backdrop or (imported.is_another_building and not imported.keeps_edits):
        return imported.backdrop
    return _stored_picture(store, imported.fresh.site.name)


def _stored_picture(store: SiteStore, name: str) -> Occupancy | None:
    try:
        return stored_occupancy(store, name)
    except InputError:  # Importing again is how a damaged picture is mended.
        return None


def _read_graph(
    store: SiteStore, name: str, kind: Format, content: Record, options: ImportOptions
) -> ImportedMap:
    if options.radius or options.spacing or options.keepout or options.inside:
        raise InputError(
            f"{content.file}: is a graph, and has its lanes already; "
            "a radius, a spacing, a keep-out mask and a point inside are for occupancy maps"
        )
    last = ImportSettings() if options.reset_settings else store.read_import_settings(name)
    settings = options.over_settings(last)
    if kind == "lif":
        graph = lif.read_graph(content, settings.vehicle_type)
    else:
        graph = (rmf if kind == "rmf-graph" else nav2).read_graph(content)
    site, notes = graph.site(name), graph.notes()
    over = fill_specks(read_occupancy_file(options.over, notes)) if options.over else None
    is_another = bool(site.waypoints) and not _fits_site(store, name, site, over)
    if is_another:
        settings = structs.replace(settings, keepout=None, inside=None)
    keepout = stored_keepout(store, name) if settings.keepout else None
    return ImportedMap(FreshMap(site, graph.numbered), settings, keepout, over, notes, is_another)


def _read_occupancy_map(store: SiteStore, name: str, content: Record, options: ImportOptions) -> ImportedMap:
    notes: list[str] = []
    occupancy = read_occupancy(content, notes)
    is_another = not _fits_site(store, name, None, occupancy)
    last = ImportSettings() if options.reset_settings else store.read_import_settings(name)
    if is_another and not options.keep_edits:
        last = structs.replace(last, keepout=None, inside=None)
    settings = options.over_settings(last)
    keepout = None
    if options.keepout:
        keepout = read_occupancy_file(options.keepout, notes)
    elif last.keepout:
        keepout = stored_keepout(store, name)
    elif not options.reset_settings and (keepout := _mask_in_picture(store, name, occupancy)):
        settings = structs.replace(settings, keepout="the earlier picture")
    notes += _notes_on_settings(settings, options)
    try:
        floor = _find_floor(occupancy, keepout, settings.inside, notes)
        space = FreeSpace(floor, settings.radius)
        roadmap, coverage = lay_roadmap(space, settings.spacing, settings.inside)
    except InputError as error:
        raise InputError(f"{content.file}: {error}") from None
    site = to_site(name, roadmap)
    notes += _notes_on_coverage(coverage)
    if len(site.waypoints) == 1:
        notes.append("one waypoint covers it all; a smaller spacing lays more")
    return ImportedMap(
        FreshMap(site, site.waypoints.keys(), space),
        settings,
        keepout,
        floor,
        notes,
        is_another,
        coverage=coverage,
    )


def _find_floor(
    occupancy: Occupancy, keepout: Occupancy | None, inside: Place | None, notes: list[str]
) -> Occupancy:
    floor = fill_specks(occupancy)
    if (plan := without_paper(floor)) and (inside is None or plan.at([inside])[0] == FREE):
        floor = plan
        notes.append(
            "the free space round the building was taken for paper; to cover it too, name a point inside it"
        )
    return floor.without(keepout) if keepout else floor


def _notes_on_coverage(coverage: Coverage) -> list[str]:
    floor, left_out, cut_off, (x, y) = coverage
    if left_out < max(_NOTED_AREA, _NOTED_SHARE * floor):
        return []
    note = f"{left_out / floor:.0%} of the floor is left out ({left_out:,.0f} of {floor:,.0f} square metres)"
    if cut_off < _NOTED_AREA:
        return [f"{note}, as it is too narrow or too little seen for the robot"]
    return [
        f"{note}. The robot cannot get from the rest to {cut_off:,.0f} of them, "
        f"such as those round ({x:.1f}, {y:.1f}). If it fits through to there, give a smaller radius; "
        "to cover that part instead, name a point inside it"
    ]


def _fits_site(store: SiteStore, name: str, graph: Site | None, occupancy: Occupancy | None) -> bool:
    """Whether a graph, an occupancy map or both show the stored site's building. A new site takes any."""
    if name not in store.names():
        return True
    site, picture = store.read_original(name) or store.read_map(name), _stored_picture(store, name)
    if graph and likeness.same_graph(site, graph):
        return True
    if occupancy:
        return (
            likeness.same_walls(picture, occupancy)
            if picture
            else not graph and likeness.stands_on(site, occupancy)
        )
    return bool(graph and picture and likeness.stands_on(graph, picture))


def _mask_in_picture(store: SiteStore, name: str, occupancy: Occupancy) -> Occupancy | None:
    """Returns the keep-out zones of a site that has no record of its import, if this is the same map.

    Its picture has them as unknown cells, and differs from the map in nothing else.
    """
    picture = None if store.read_original(name) else _stored_picture(store, name)
    if not picture or picture.cells.shape != occupancy.cells.shape:
        return None
    zones = (picture.cells == UNKNOWN) & (occupancy.cells == FREE)
    if not zones.any() or ((picture.cells == OCCUPIED) != (occupancy.cells == OCCUPIED)).any():
        return None
    return replace(occupancy, cells=np.where(zones, np.uint8(OCCUPIED), np.uint8(FREE)))


def _notes_on_settings(settings: ImportSettings, options: ImportOptions) -> list[str]:
    described = {
        "radius": f"a radius of {settings.radius:g} m",
        "spacing": f"a spacing of {settings.spacing:g} m",
        "keepout": f"the keep-out zones of {settings.keepout}",
        "inside": "the area round ({:g}, {:g})".format(*settings.inside or (0, 0)),
    }
    usual = ImportSettings()
    kept = [
        words
        for key, words in described.items()
        if getattr(options, key) is None and getattr(settings, key) != getattr(usual, key)
    ]
    return [f"kept from the last import: {', '.join(kept)}"] * bool(kept)
