"""The console's site: the edits that the page asks for, as it sends them, and their history for Undo."""

import hashlib
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge_client.maps.importing import ImportOptions, import_map, read_map
from shared.errors import ConflictError, InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.reading import MIB
from shared.site import edits
from shared.site.demonstrations import MAX_INSTRUCTION_LENGTH, MAX_PATH_LENGTH
from shared.site.model import MAX_METRES, Site
from shared.site.store import Change, SiteStore, stamps

MAX_UNDO_STEPS = 100
MAX_UNDO_BYTES = 256 * MIB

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


EditRequest = Name | Add | Move | Remove | Link | Teach | Forget


@dataclass
class Outcome:
    notes: list[str] = field(default_factory=list)
    added: str | None = None  # the id of a new waypoint


@dataclass
class _Step:
    label: str
    change: Change


class Editor:
    """Edits one site of a store for all tabs of the page. The site need not exist until a map is imported."""

    def __init__(self, store: SiteStore, name: str | None = None) -> None:
        self.store, self._wanted = store, name
        self._name = store.choose(name) if store.names() else name
        self._lock = threading.Lock()
        self._steps: dict[str, list[_Step]] = {"undo": [], "redo": []}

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
        """Returns the map's version, a dash, and a token that changes with any other file of the site."""
        name = self.name or ""
        others = hashlib.sha256(ascii(stamps(self.store.files(name))).encode()).hexdigest()[:12]
        return f"{self.store.map_version(name)}-{others}"

    def require(self, version: str) -> None:
        """Refuses a request from a page that showed another map. Demonstrations may come and go meanwhile."""
        if _map_part(version) != self.store.map_version(self.name or ""):
            raise ConflictError

    def edit(self, version: str, request: EditRequest) -> Outcome:
        name = self.required_name()
        with self._lock:
            before, after, change = self.store.edit(
                name, lambda site: self._apply(site, request), version=_map_part(version)
            )
            self._remember(_Step(request.label, change))
        notes = edits.notes_on_demonstrations(before, after)
        if isinstance(request, Name) and not request.remove:
            notes += edits.notes_on_names(after, request.waypoint, [request.name])
        return Outcome(notes, next(iter(after.waypoints.keys() - before.waypoints.keys()), None))

    def import_map(self, version: str, file: Path, options: ImportOptions) -> Outcome:
        imported = read_map(self.store, file, self.name or self._wanted, options)
        with self._lock:
            edited, done = import_map(self.store, imported, version=_map_part(version), confirmed=True)
            self._remember(_Step("imported a map", edited.change))
        return Outcome(done.losses + done.notes)

    def labels(self) -> dict[str, str]:
        """Returns what `undo` and `redo` would do. Each is gone once another program has changed the same."""
        with self._lock:
            last = {way: steps[-1] for way, steps in self._steps.items() if steps}
            return {way: step.label for way, step in last.items() if self.store.can_revert(step.change)}

    def step(self, way: str, version: str) -> str:
        """Undoes or redoes one change, and returns its label."""
        with self._lock:
            self.require(version)
            if not self._steps[way]:
                raise ConflictError
            reverted = self.store.revert(self._steps[way][-1].change)
            label = self._steps[way].pop().label
            self._steps["redo" if way == "undo" else "undo"].append(_Step(label, reverted))
            return label

    def _apply(self, site: Site, request: EditRequest) -> Site:
        match request:
            case Name(waypoint=waypoint, name=name, remove=remove):
                return (edits.remove_names if remove else edits.add_names)(site, waypoint, [name])
            case Add(x=x, y=y, beside=beside):
                demonstrated = {end for lane in self.store.demonstrated_lanes(site.name) for end in lane}
                return edits.add_waypoint(site, x, y, beside, reserved=demonstrated)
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

    def _remember(self, step: _Step) -> None:
        if step.change.size:
            steps = [*self._steps["undo"], step][-MAX_UNDO_STEPS:]
            while len(steps) > 1 and sum(each.change.size for each in steps) > MAX_UNDO_BYTES:
                del steps[0]
            self._steps = {"undo": steps, "redo": []}


def _map_part(version: str) -> str:
    return version.partition("-")[0]
