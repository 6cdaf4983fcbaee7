"""A site's demonstrations while they are edited, and what becomes of them when the map changes.

The commands refuse a path that cannot be walked. Such a demonstration takes a detour through the same stops,
and keeps the path that was taught under the key `detour`. If there is no way, it is set aside in another
file. Either is reversed once the path can be walked again.
"""

import glob
import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from edge_client.maps.waypoint_file import write_records
from edgenavi.console.history import ConflictError
from shared.navigation.graph import Graph
from shared.navigation.walks import walk_faults
from shared.records import Problems, Record, read_records
from sim_bridges.data import layout

State = Literal["taught", "detour", "aside", "broken"]

_ASIDE = "set-aside.jsonl"


def split_files(folder: Path, scan: str) -> dict[str, Path]:
    """Only `train` is shown, but a change of the map must not break the other splits either."""
    aside = [file.name.split(".")[-3] for file in (folder / "maps").glob(f"{glob.escape(scan)}.*.{_ASIDE}")]
    present = {split: layout.annotation_file(folder, split) for split in layout.split_names(folder)}
    return {split: folder / f"{split}.jsonl" for split in ["train", *aside]} | present


def aside_file(folder: Path, scan: str, split: str) -> Path:
    return folder / "maps" / f"{scan}.{split}.{_ASIDE}"


@dataclass
class Demonstration:
    """A record, with its fields read. One of another site has no `path`, and is left as it is."""

    fields: dict[str, Any]
    path: list[str]
    stops: list[str]  # before the goal
    heading: float = 0.0
    aside: bool = False

    @classmethod
    def read(cls, record: Record, scan: str, aside: bool = False) -> "Demonstration":
        path = [step.as_name() for step in record.field("path").items()]
        if record.has("scan") and record.field("scan").as_name() != scan:
            return cls(record.value, [], [], aside=aside)
        stops = [stop.as_name() for stop in record.listed("stops")]
        stops = stops or [name for name in [str(record.value.get("via"))] if name in path]
        heading = record.field("heading").as_number() % math.tau if record.has("heading") else 0.0
        return cls(record.value, path, stops[:-1] if stops[-1:] == path[-1:] else stops, heading, aside)

    @property
    def instructions(self) -> list[str]:
        listed = self.fields.get("instructions") if self.fields.get("instruction") is None else None
        return listed if isinstance(listed, list) else [self.fields.get("instruction") or ""]

    @property
    def key(self) -> str:
        """Changes with any field, so that an edit cannot land on a record that someone else has edited."""
        return hashlib.sha256(json.dumps(self.fields).encode()).hexdigest()[:16]

    @property
    def taught(self) -> list[str]:
        """Once someone has edited a detour by hand, that is what was taught."""
        detour = self.fields.get("detour")
        is_ours = isinstance(detour, dict) and detour.get("path") == self.path and detour.get("taught")
        return list(map(str, self.fields["detour"]["taught"])) if is_ours else self.path

    def state(self, graph: Graph) -> State:
        if self.aside:
            return "aside"
        return (
            "broken" if walk_faults(graph, self.path) else "taught" if self.taught == self.path else "detour"
        )

    def fit(self, graph: Graph) -> None:
        taught = self.taught
        path = _detour(graph, taught, self.stops) if walk_faults(graph, taught) else taught
        self.aside = not path
        if (path := path or taught) != self.path:
            self.path, self.fields = (
                path,
                self.fields | {"path": path, "detour": {"taught": taught, "path": path}},
            )
            if path == taught:
                del self.fields["detour"]


class Demonstrations:
    """One split's records in their order, with those that are set aside at their places."""

    def __init__(self, folder: Path, scan: str, split: str = "train") -> None:
        self._file, self._aside_file = split_files(folder, scan)[split], aside_file(folder, scan, split)
        self.all: list[Demonstration] = []
        problems = Problems()
        for record in _records(self._file, problems):
            with problems:
                self.all.append(Demonstration.read(record, scan))
        for record in _records(self._aside_file, problems):
            with problems:
                place = int(min(max(record.field("place").as_number(), 0), len(self.all)))
                self.all.insert(place, Demonstration.read(record.field("record"), scan, aside=True))
        problems.raise_any()
        self._stored = self._contents()

    def take(self, key: str, number: int) -> dict[str, Any]:
        """Removes one of a record's instructions, and gives the record's other fields."""
        found = next((each for each in self.all if each.key == key and number < len(each.instructions)), None)
        if found is None:
            raise ConflictError
        if others := found.instructions[:number] + found.instructions[number + 1 :]:
            found.fields = found.fields | {"instructions": others}
        else:
            self.all.remove(found)
        return {name: value for name, value in found.fields.items() if name != "instructions"}

    def fit(self, before: Graph | None, after: Graph) -> Counter[State]:
        """Counts those that change, by their new state. What was broken `before` is not ours to mend."""
        changes: Counter[State] = Counter()
        for each in self.all:
            if each.path and (before is None or each.state(before) != "broken"):
                was = each.path, each.aside
                each.fit(after)
                if was != (each.path, each.aside):
                    changes[each.state(after)] += 1
        return changes

    def save(self) -> None:
        (active, aside), (active_before, aside_before) = self._contents(), self._stored
        # A record that moves is in both files for a moment, and never in neither.
        if aside != aside_before:
            staying = [each["record"] for each in aside]
            write_records(self._aside_file, aside + [e for e in aside_before if e["record"] not in staying])
        if active != active_before:
            _write(self._file, active)
        if aside != aside_before:
            _write(self._aside_file, aside)

    def _contents(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        aside = [{"place": place, "record": each.fields} for place, each in enumerate(self.all) if each.aside]
        return [each.fields for each in self.all if not each.aside], aside


def _detour(graph: Graph, path: list[str], stops: list[str]) -> list[str]:
    """Each leg between stops stays as it is if it can, or takes the shortest way. Empty if there is none."""
    places = [0]
    for stop in stops:
        if stop in path[places[-1] :]:
            places.append(path.index(stop, places[-1]))
    detour = path[:1]
    for first, last in pairwise([*places, len(path) - 1]):
        leg = path[first : last + 1]
        if walk_faults(graph, leg):
            leg = (
                graph.shortest_path(leg[0], leg[-1])
                if leg[0] in graph.index and leg[-1] in graph.index
                else []
            )
        if not leg:
            return []
        detour += leg[1:]
    return detour


def _records(file: Path, problems: Problems) -> Iterator[Record]:
    return read_records(file, problems) if file.exists() else iter(())


def _write(file: Path, records: list[dict[str, Any]]) -> None:
    """A site needs no demonstrations, but `data check` refuses a split without any."""
    if records:
        write_records(file, records)
    else:
        file.unlink(missing_ok=True)
