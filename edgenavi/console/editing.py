"""The console's site: the edits that the page asks for, as it sends them."""

import hashlib
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge_client.maps.importing import ImportOptions, UnconfirmedImportError, import_map, read_map
from edge_client.maps.naming import Placement, add_placed_names
from edge_client.maps.obstacles import warn_of_obstacles
from edgenavi.console.differences import Parts, Values
from edgenavi.console.history import History, Way
from shared.errors import ConflictError, InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.records import Problems
from shared.site import edits
from shared.site.demonstrations import MAX_INSTRUCTION_LENGTH, MAX_PATH_LENGTH
from shared.site.model import MAX_METRES, Site
from shared.site.store import SiteStore, stamps

Metres = Annotated[float, Meta(ge=-MAX_METRES, le=MAX_METRES)]
Heading = Annotated[float, Meta(ge=-6.3, le=6.3)]
Instruction = Annotated[str, Meta(max_length=MAX_INSTRUCTION_LENGTH)]
Waypoints = Annotated[list[str], Meta(min_length=1, max_length=MAX_PATH_LENGTH)]


class _Request(Struct, tag_field="edit", tag=str.lower, forbid_unknown_fields=True):
    label: Annotated[str, Meta(max_length=500)]  # what Undo calls it


class Name(_Request):
    waypoint: str
    name: str
    remove: bool = False


class Names(_Request):
    placements: list[Placement]  # as the preview gave them


class Add(_Request):
    x: Metres
    y: Metres
    beside: str


class Move(_Request):
    waypoint: str
    x: Metres
    y: Metres


class Remove(_Request):
    waypoint: str


class Link(_Request):
    a: str
    b: str
    way: Literal["both", "forward", "backward", "none"]
    closed: bool = False


class Teach(_Request):
    instruction: Instruction
    heading: Heading
    route: Waypoints
    stops: Waypoints
    past: tuple[tuple[str, ...], ...] = ()
    intent: Literal["go", "stop", "none"] = "go"
    avoid: tuple[str, ...] = ()
    actions: tuple[Literal["pick", "drop", "visit"], ...] = ()
    replaces: str | None = None  # the key of a demonstration

    def __post_init__(self) -> None:
        if {len(self.past), len(self.actions)} - {0, len(self.stops)}:
            raise ValueError("`past` and `actions` have one entry for each stop")
        if self.intent != "go" and self.route[1:]:
            raise ValueError("a route that is not to be driven is its start alone")

    def episode(self, site: Site) -> Episode:
        route, stops = tuple(self.route), tuple(self.stops)
        edits.check_route(site.graph, route, stops)
        meaning = self.intent, self.avoid, self.actions, self.past
        return Episode("", "", site.name, self.instruction, route, self.heading, "", stops, *meaning)


class Forget(_Request):
    demonstration: str  # its key


EditRequest = Name | Names | Add | Move | Remove | Link | Teach | Forget


@dataclass
class Question:
    """Why an import waits for a person's leave."""

    losses: list[str]
    is_another_building: bool


@dataclass
class Outcome:
    notes: list[str] = field(default_factory=list)
    added: str | None = None  # the id of a new waypoint
    question: Question | None = None


class Editor:
    """Edits one site of a store for all tabs of the page. The site need not exist until a map is imported."""

    def __init__(self, store: SiteStore, name: str | None = None) -> None:
        self.store, self._wanted = store, name
        self._name = store.choose(name) if store.names() else name
        self._lock = threading.Lock()
        self._history = History(store)

    @property
    def name(self) -> str | None:
        """The site's name, or None while the folder has no map of it."""
        names = self.store.names()
        if self._wanted is None and len(names) == 1:
            self._name = names[0]
        return self._name if self._name in names else None

    def required_name(self) -> str:
        if (name := self.name) is None:
            raise InputError("import a map first")
        return name

    def graph(self) -> Graph:
        return self.store.read_map(self.required_name()).graph

    def version(self) -> str:
        """Returns the map's version, a token for the site's files and one for its history, with dashes."""
        name = self.name or ""
        files = [file for file in self.store.files(name) if not file.is_dir()]
        token = hashlib.sha256(ascii(stamps(files)).encode()).hexdigest()[:12]
        return f"{self.store.map_version(name)}-{token}-{self._history.revision}"

    def require(self, version: str) -> None:
        """Refuses a request from a page that showed another map. Demonstrations may come and go meanwhile."""
        if _map_part(version) != self.store.map_version(self.name or ""):
            raise ConflictError

    def edit(self, tab: str, version: str, request: EditRequest) -> Outcome:
        name = self.required_name()
        with self._lock:
            edited = self.store.edit(
                name, lambda site: self._apply(site, request), version=_map_part(version)
            )
            self._history.record(tab, request.label, edited)
        before, after, _ = edited
        notes = warn_of_obstacles(self.store, before, after) + edits.notes_on_demonstrations(before, after)
        if isinstance(request, Name) and not request.remove:
            notes += edits.notes_on_names(after, request.waypoint, [request.name])
        return Outcome(notes, next(iter(after.waypoints.keys() - before.waypoints.keys()), None))

    def import_map(
        self, tab: str, version: str, file: Path, options: ImportOptions, confirmed: bool
    ) -> Outcome:
        """Imports a map. One that would lose anything needs to be `confirmed`, and else gives a question."""
        imported = read_map(self.store, file, self.name or self._wanted, options)
        with self._lock:
            try:
                edited, done = import_map(self.store, imported, None, _map_part(version), confirmed)
            except UnconfirmedImportError as error:
                return Outcome(question=Question(error.preview.losses, error.preview.is_another_building))
            self._history.record(tab, "imported a map", edited, is_import=True)
        return Outcome(done.notes)

    def labels(self, tab: str) -> dict[Way, str]:
        """Returns what `undo` and `redo` would do in this tab."""
        with self._lock:
            return self._history.labels(tab)

    def take_back(self, tab: str, way: Way) -> str:
        """Undoes or redoes the tab's last change, keeps what others have changed, and returns its label."""
        with self._lock:
            return self._history.take_back(tab, way, lambda edit: self.store.edit(self.required_name(), edit))

    def lost(self) -> tuple[Parts, Values]:
        """Returns the site as it is stored, and the console's edits that another program has taken back."""
        name = self.required_name()
        with self._lock:
            site = self.store.read_map(name)
            site = site.with_demonstrations(self.store.read_demonstrations(name, Problems()))
            return Parts(site), self._history.lost(site)

    def restore(self, tab: str, version: str) -> Outcome:
        """Makes the lost edits again, and keeps whatever else the other program changed."""

        def with_lost_edits(site: Site) -> Site:
            parts, lost = Parts(site), self._history.lost(site)
            misfits = parts.misfits(lost)
            return parts.with_values({part: value for part, value in lost.items() if part not in misfits})

        with self._lock:
            edited = self.store.edit(self.required_name(), with_lost_edits, version=_map_part(version))
            self._history.record(tab, "put back the lost edits", edited)
            left = self._history.lost(edited.after)
        return Outcome(["those that are still listed no longer fit the map"] if left else [])

    def give_up(self, version: str) -> Outcome:
        """Stops offering the lost edits back."""
        self.require(version)
        _, lost = self.lost()
        with self._lock:
            self._history.give_up(lost)
        return Outcome()

    def _apply(self, site: Site, request: EditRequest) -> Site:
        match request:
            case Name(waypoint=waypoint, name=name, remove=remove):
                return (edits.remove_names if remove else edits.add_names)(site, waypoint, [name])
            case Names(placements=placements):
                return add_placed_names(site, placements)
            case Add(x=x, y=y, beside=beside):
                demonstrated = {end for lane in self.store.demonstrated_lanes(site.name) for end in lane}
                return edits.add_waypoint(
                    site, x, y, beside, reserved=demonstrated | self._history.waypoints()
                )
            case Move(waypoint=waypoint, x=x, y=y):
                return edits.move_waypoint(site, waypoint, x, y)
            case Remove(waypoint=waypoint):
                return edits.remove_waypoint(site, waypoint)
            case Link(a=a, b=b, way=way, closed=closed):
                lanes = {"both": [(a, b), (b, a)], "forward": [(a, b)], "backward": [(b, a)], "none": []}
                return edits.set_lanes(site, a, b, lanes[way], closed)
            case Teach(replaces=replaces):
                return edits.teach(site, request.episode(site), replaces)
            case Forget(demonstration=key):
                return edits.forget(site, key)


def _map_part(version: str) -> str:
    return version.partition("-")[0]
