"""Reads a house's graph: Matterport's connectivity file, or a robot's own list of waypoints."""

from itertools import compress
from pathlib import Path

from shared.errors import InputError, did_you_mean
from shared.navigation.graph import Graph
from shared.records import Problems, Record, read_records

MAX_VIEWPOINTS = 10_000  # distances between all pairs take 8 bytes each
MAX_METRES = 1e8  # leaves room for UTM coordinates


def read_graph(path: Path, scan: str) -> Graph:
    problems = Problems()
    records = list(read_records(path, problems))
    problems.raise_any()
    if not 0 < len(records) <= MAX_VIEWPOINTS:
        raise InputError(f"{path}: has {len(records):,} viewpoints, and a house has 1 to {MAX_VIEWPOINTS:,}")
    if any(record.has("image_id") for record in records):
        return _from_connectivity(scan, records)
    return _from_waypoints(scan, records)


def _from_connectivity(scan: str, records: list[Record]) -> Graph:
    names = _names(records, "image_id")
    positions: dict[int, list[float]] = {}  # of the included viewpoints, by their place in the file
    clear: dict[int, set[int]] = {}
    problems = Problems()
    for number, record in enumerate(records):
        with problems:
            if record.field("included").as_flag():
                pose = _exactly(16, record.field("pose")).items()
                positions[number] = [_metres(pose[cell]) for cell in (3, 7, 11)]
                clear[number] = _set_flags(_exactly(len(records), record.field("unobstructed")))
    problems.raise_any()
    links = [(a, b) for a in clear for b in sorted(clear[a]) if b in clear]
    problems.extend(
        str(records[a].error(f"the way from {names[a]} to {names[b]} is unobstructed, but not the way back"))
        for a, b in links
        if a not in clear[b]
    )
    problems.raise_any()
    kept = {number: place for place, number in enumerate(positions)}
    return Graph(
        scan,
        [names[number] for number in kept],
        list(positions.values()),
        [(kept[a], kept[b]) for a, b in links],
        excluded=[name for number, name in enumerate(names) if number not in kept],
    )


def _from_waypoints(scan: str, records: list[Record]) -> Graph:
    index = {name: number for number, name in enumerate(_names(records, "id"))}
    positions: list[list[float]] = []
    links, problems = [], Problems()
    for number, record in enumerate(records):
        with problems:
            position = record.field("position")
            if len(position.as_list()) not in (2, 3):
                raise position.error("expected [x, y] or [x, y, z], in metres")
            if positions and len(position.value) != len(positions[0]):
                raise position.error("give z for every waypoint or for none")
            positions.append([_metres(coordinate) for coordinate in position.items()])
        with problems:
            listed = record.optional("links")
            for link in listed.items() if listed else ():
                with problems:
                    if (name := link.as_name()) not in index:
                        raise link.error(f"there is no waypoint {name!r}; {did_you_mean(name, index)}")
                    links.append((number, index[name]))
    problems.raise_any()
    if len(records) > 1 and not links:
        raise records[0].error("no waypoint has 'links', so there is nowhere to go")
    return Graph(scan, list(index), [[*position, 0.0][:3] for position in positions], links)


def _names(records: list[Record], key: str) -> list[str]:
    places: dict[str, str] = {}
    problems = Problems()
    for record in records:
        with problems:
            if (name := record.field(key).as_name()) in places:
                raise record.error(f"duplicate id {name!r}, first used in {places[name]}")
            places[name] = record.place
    problems.raise_any()
    return list(places)


def _exactly(count: int, values: Record) -> Record:
    if len(values.as_list()) != count:
        raise values.error(f"expected {count} values, found {len(values.value)}")
    return values


def _metres(coordinate: Record) -> float:
    if abs(metres := coordinate.as_number()) > MAX_METRES:
        raise coordinate.error(f"{metres:g} m is beyond the limit of {MAX_METRES:g} m")
    return metres


def _set_flags(flags: Record) -> set[int]:
    values = flags.value
    # R2R's graphs hold two million flags, so the usual spelling is not looked at one by one.
    if set(map(type, values)) != {bool}:
        values = [flag.as_flag() for flag in flags.items()]
    return set(compress(range(len(values)), values))
