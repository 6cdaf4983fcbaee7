"""One site in a data folder, and every change that the page makes to it."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from edge_client.maps.backdrop import backdrop_files
from edge_client.maps.importing import Laying, import_map
from edge_client.maps.lanes import Lane, both_ways
from edge_client.maps.naming import name_waypoint
from edge_client.maps.waypoint_file import WaypointFile, choose_scan
from edgenavi.console import edits
from edgenavi.console.demonstrations import Demonstration, Demonstrations, State, aside_file, split_files
from edgenavi.console.history import History
from edgenavi.console.site_map import SiteMap, closed_lanes
from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.navigation.walks import walk_faults
from shared.navigation.words import split_words
from sim_bridges.data import layout
from sim_bridges.data.folder import DataFolder
from sim_bridges.data.graphs import read_graph

_FATES: dict[State, str] = {
    "detour": "Taught routes that now take a detour",
    "aside": "Taught routes that are paused until there is a way again",
    "taught": "Taught routes that are back as you taught them",
}


@dataclass
class Outcome:
    notes: list[str] = field(default_factory=list)
    added: str | None = None  # the id of a new waypoint


class Site:
    """The folder may be empty, or not exist, until a map is imported."""

    def __init__(self, folder: Path, scan: str | None = None) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder}: not a folder")
        self.folder, self._scan = folder, choose_scan(folder, scan) if layout.graph_files(folder) else scan
        self._chosen = scan
        self.history = History(self._files)
        self._read: tuple[object, Graph, set[Lane]] | None = None

    @property
    def scan(self) -> str | None:
        """None while the folder has no map of this site."""
        scans = sorted(layout.graph_files(self.folder))
        if self._chosen is None and len(scans) == 1:
            self._scan = scans[0]
        return self._scan if self._scan in scans else None

    def required_scan(self) -> str:
        if (scan := self.scan) is None:
            raise InputError("import a map first")
        return scan

    def graph(self) -> Graph:
        return self.read_map()[0]

    def read_map(self) -> tuple[Graph, set[Lane]]:
        """The graph and its closed lanes. Parsing a large one takes a while, so it is kept."""
        scan = self.required_scan()
        file = layout.only(layout.graph_files(self.folder)[scan], f"the graph of {scan}")
        content = scan, file.read_bytes()
        if (read := self._read) is None or read[0] != content:
            graph = read_graph(file, scan)
            read = self._read = content, graph, closed_lanes(file, graph)
        return read[1:]

    def edit(self, version: str, edit: edits.Edit) -> Outcome:
        with self.history.change(version, edit.label):
            scan = self.required_scan()
            if isinstance(edit, edits.Teach | edits.Forget):
                return self._edit_demonstrations(version, scan, edit)
            if DataFolder(self.folder).is_matterport(scan):
                raise InputError("this is one of Matterport's graphs, which are shown but not edited")
            if isinstance(edit, edits.Name):
                _, notes = name_waypoint(self.folder, scan, edit.waypoint, [edit.name], edit.remove)
                return Outcome(notes)
            return self._edit_map(version, scan, edit)

    def import_map(self, version: str, file: Path, laying: Laying, over: Path | None) -> Outcome:
        """As `site import` does, but demonstrations are then fitted to the new map."""
        with self.history.change(version, "imported a map"):
            scan = self.scan
            before = self.graph() if scan else None
            splits = self._splits(scan) if scan else []
            saved = import_map(file, self.folder, scan or self._chosen, laying, over)
            notes = [note for note in saved.notes if not note.startswith("demonstrations that")]
            notes += _fit(splits, before, self.graph())
            for split in splits:
                split.save()
            return Outcome(notes)

    def _edit_map(self, version: str, scan: str, edit: edits.MapEdit) -> Outcome:
        (before, closed), splits, added = self.read_map(), self._splits(scan), None
        walked = {name for split in splits for each in split.all for name in each.taught}
        site_map = SiteMap(WaypointFile.of(self.folder, scan), set(closed), reserved=walked)
        match edit:
            case edits.Add(x=x, y=y, beside=beside):
                added = site_map.add(x, y, beside)
            case edits.Move(waypoint=waypoint, x=x, y=y):
                site_map.waypoint(waypoint)["position"][:2] = x, y
            case edits.Remove(waypoint=waypoint):
                site_map.remove(waypoint)
            case edits.Link(a=a, b=b):
                ways = {"both": both_ways([(a, b)]), "forward": {(a, b)}, "backward": {(b, a)}}
                site_map.join(a, b, ways.get(edit.way, set()), edit.closed)
        repair = isinstance(edit, edits.Repair)
        notes = _fit(splits, None if repair else before, site_map.graph())
        self.history.require(version)  # Reading a large site takes long enough for an editor to save.
        if not repair:
            site_map.save()
        for split in splits:
            split.save()
        return Outcome(notes, added)

    def _edit_demonstrations(self, version: str, scan: str, edit: edits.Teach | edits.Forget) -> Outcome:
        demonstrations = Demonstrations(self.folder, scan)
        if isinstance(edit, edits.Teach):
            self._teach(demonstrations, scan, edit)
        else:
            demonstrations.take(edit.demonstration.key, edit.demonstration.number)
        self.history.require(version)
        demonstrations.save()
        return Outcome()

    def _teach(self, demonstrations: Demonstrations, scan: str, edit: edits.Teach) -> None:
        """It goes last, since the newest demonstration of an instruction is the one that counts."""
        if not split_words(edit.instruction):
            raise InputError("type the instruction that this route is for")
        check_route(self.graph(), edit.route, edit.stops)
        fields = demonstrations.take(edit.replaces.key, edit.replaces.number) if edit.replaces else {}
        fields |= {"instruction": edit.instruction.strip(), "heading": edit.heading, "scan": scan}
        taught = Demonstration(fields, edit.route, edit.stops[:-1])
        if taught.taught == edit.route:  # A detour whose words alone were edited still is one.
            fields.pop("detour", None)
        if str(fields.get("via")) in edit.route and str(fields["via"]) not in taught.stops:
            del fields["via"]
        fields["path"] = edit.route
        if taught.stops or "stops" in fields:
            fields["stops"] = edit.stops
        demonstrations.all = [*(each for each in demonstrations.all if each.fields != fields), taught]

    def _splits(self, scan: str) -> list[Demonstrations]:
        return [Demonstrations(self.folder, scan, split) for split in split_files(self.folder, scan)]

    def _files(self) -> list[Path]:
        """Demonstrations may be there before the map is, and undoing its import must leave them."""
        scan = self.scan or ""
        splits = split_files(self.folder, scan)
        return [
            *layout.graph_files(self.folder).get(scan, []),
            *backdrop_files(self.folder, scan),
            *splits.values(),
            *(aside_file(self.folder, scan, split) for split in splits),
        ]


def check_route(graph: Graph, route: list[str], stops: list[str]) -> None:
    if faults := walk_faults(graph, route):
        raise InputError(f"that route cannot be driven: {faults[0]}")
    reached = 0
    for stop in stops:
        if stop not in route[reached:] or stops[-1] != route[-1]:
            raise InputError("a route passes its stops in their order, and ends at the last")
        reached = route.index(stop, reached)


def _fit(splits: list[Demonstrations], before: Graph | None, after: Graph) -> list[str]:
    changes = sum((split.fit(before, after) for split in splits), Counter[State]())
    return [f"{_FATES[state]}: {count}" for state, count in changes.items()]
