"""Finds the waypoint that each row of a name list means, and gives the waypoints those names."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from edge_client.maps.name_list import NameRow, read_name_list
from edge_client.maps.occupancy import FREE, OCCUPIED, Occupancy, stored_occupancy
from edge_client.maps.roadmap import Place
from shared.errors import InputError, did_you_mean
from shared.records import PROBLEMS_SHOWN
from shared.site import edits
from shared.site.model import Site, Waypoint
from shared.site.store import SiteStore

NEAR = 3.0  # metres within which a position names a waypoint, unless the site's spacing is larger
_IN_SIGHT = 2  # times as far will do over open floor


@dataclass(frozen=True)
class Placement:
    """Where the names of one row go, or else why they go nowhere."""

    row: int
    names: tuple[str, ...]
    waypoint: str | None = None
    metres: float | None = None  # from the row's position
    reason: str = ""


def place_names(store: SiteStore, name: str, file: Path) -> list[Placement]:
    """Returns a placement for each row of a spreadsheet, and stores nothing."""
    site = store.read_map(name)
    finder = _Finder(site, stored_occupancy(store, name), max(NEAR, store.read_import_settings(name).spacing))
    named, placements = dict(site.waypoints), []
    for row in read_name_list(file, lambda text: bool(finder.with_id(text))):
        try:
            found = finder.find(row)
            named[found.id] = edits.with_more_names(named[found.id], row.names)
            metres = row.position and round(math.dist(row.position, found.xy), 2)
            placements.append(Placement(row.number, row.names, found.id, metres))
        except InputError as error:
            placements.append(Placement(row.number, row.names, reason=str(error)))
    return placements


def add_placed_names(site: Site, placements: Iterable[Placement]) -> Site:
    named: dict[str, Waypoint] = {}
    for each in placements:
        if each.waypoint:
            named[each.waypoint] = edits.with_more_names(
                named.get(each.waypoint) or site.waypoint(each.waypoint), each.names
            )
    return site.with_waypoints(*named.values())


def notes_on_placements(site: Site, placements: Iterable[Placement]) -> list[str]:
    """Returns a note for each of these names that several waypoints of the named site have."""
    holders = defaultdict(list)
    for waypoint in site.waypoints.values():
        for name in waypoint.names:
            holders[name.casefold()].append(waypoint.id)
    shared = {
        name.casefold(): name
        for each in placements
        if each.waypoint
        for name in each.names
        if len(holders[name.casefold()]) > 1
    }
    return [
        f"{', '.join(holders[key][:10])} are each called {name!r}, so a plan to go there may be unsure"
        for key, name in shared.items()
    ]


class _Finder:
    def __init__(self, site: Site, occupancy: Occupancy | None, near: float) -> None:
        self._site, self._near, self._slips = site, near, 0
        self._loose_ids: dict[str, list[Waypoint]] = defaultdict(list)
        self._floors: dict[str, list[Waypoint]] = defaultdict(list)
        for waypoint in site.waypoints.values():
            self._loose_ids[_loosely(waypoint.id)].append(waypoint)
            self._floors[waypoint.floor].append(waypoint)
        self._trees = {floor: KDTree([each.xy for each in some]) for floor, some in self._floors.items()}
        self._occupancy = occupancy if len(self._floors) == 1 else None

    def with_id(self, text: str) -> Waypoint | None:
        """Returns the waypoint with this id, or else the only one that a spreadsheet may write so."""
        alike = self._loose_ids.get(_loosely(text), [])
        return self._site.waypoints.get(text) or (alike[0] if len(alike) == 1 else None)

    def find(self, row: NameRow) -> Waypoint:
        if row.fault:
            raise InputError(row.fault)
        if found := self.with_id(row.waypoint):
            # The sheet's ids may be its own numbering, which the position gives away.
            if row.position and (metres := math.dist(row.position, found.xy)) > self._near:
                raise InputError(
                    f"its position is {metres:.1f} m from its waypoint, {found.id}; give only one of them"
                )
            return found
        if row.position:
            return self._nearest(row.position, self._floors_meant(row.floor))
        self._slips += 1  # Advice compares the id with every other, so only the first few slips get it.
        advice = (
            f"; {did_you_mean(row.waypoint, self._site.waypoints)}" if self._slips <= PROBLEMS_SHOWN else ""
        )
        raise InputError(f"there is no waypoint {row.waypoint!r:.80}{advice}")

    def _floors_meant(self, text: str) -> list[str]:
        if not text or not any(self._floors):
            return list(self._floors)
        meant = [floor for floor in self._floors if _loosely(floor) == _loosely(text)] or [
            floor
            for floor in self._floors
            if _loosely(re.sub(r"(?i)^(l|level|f|floor)[ _]?", "", floor)) == _loosely(text)
        ]
        if not meant:
            raise InputError(
                f"there is no floor {text!r:.80}; {did_you_mean(text, filter(None, self._floors))}"
            )
        return meant

    def _nearest(self, position: Place, floors: list[str]) -> Waypoint:
        around = [self._around(position, floor) for floor in floors]
        found = [each for some in around if (each := self._first_reached(position, some))]
        if len(found) > 1:
            raise InputError(
                f"it could be on {' or '.join(each.floor or 'no floor' for each in found)}; give its floor"
            )
        if not found:
            metres, nearest = min((math.dist(position, some[0].xy), some[0].id) for some in around)
            cause = "behind a wall" if metres <= self._near else f"{metres:,.1f} m away"
            raise InputError(
                f"no waypoint is near ({position[0]:g}, {position[1]:g}); the nearest, {nearest}, is {cause}"
            )
        return found[0]

    def _around(self, position: Place, floor: str) -> list[Waypoint]:
        """Returns the floor's nearest waypoints, in order."""
        some = self._floors[floor]
        return [
            some[number] for number in self._trees[floor].query(position, range(1, min(len(some), 12) + 1))[1]
        ]

    def _first_reached(self, position: Place, around: list[Waypoint]) -> Waypoint | None:
        """Returns the first waypoint that is near, and that no wall parts from the position."""
        near = [each for each in around if math.dist(position, each.xy) <= self._near]
        if not (occupancy := self._occupancy):
            return next(iter(near), None)
        for each in around:
            met, metres = occupancy.along(position, each.xy), math.dist(position, each.xy)
            if (OCCUPIED not in met and metres <= self._near) or (
                met == {FREE} and metres <= _IN_SIGHT * self._near
            ):
                return each
        return _first_walked_to(occupancy, position, near, self._near) if near else None


def _first_walked_to(
    occupancy: Occupancy, position: Place, waypoints: list[Waypoint], reach: float
) -> Waypoint | None:
    """Returns the waypoint with the shortest way from the position over free cells, as round a table."""
    half = min(math.ceil(reach / occupancy.resolution), 100)
    steps = np.linspace(-reach, reach, 2 * half + 1)
    window = np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1)
    free = occupancy.at(window.reshape(-1, 2) + position).reshape(window.shape[:2]) == FREE
    # A position on a piece of furniture belongs to the floor next to it.
    metres = np.where(free, np.linalg.norm(window, axis=-1), np.inf)
    reached = metres <= min(metres.min(), 1.0)
    cells = np.rint(np.subtract([each.xy for each in waypoints], position) * half / reach).astype(int) + half
    for _ in range(half):
        reached = ndimage.binary_dilation(reached, iterations=2, mask=free)
        if (found := reached[tuple(cells.T)]).any():
            return waypoints[int(found.argmax())]
    return None


def _loosely(text: str) -> str:
    """Returns an id as spreadsheets may change it: in any case, and a number without its zeros."""
    number = re.fullmatch(r"0*(\d+)([.,]0+)?", text)
    return number[1] if number else text.casefold()
