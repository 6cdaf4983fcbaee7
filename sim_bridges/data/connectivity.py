"""Reads a Matterport3D house's connectivity file."""

from dataclasses import replace
from itertools import compress

from shared.records import Problems, Record
from shared.site.model import Site, Waypoint
from shared.site.waypoints import parse_metres, unique_ids


def parse_connectivity(scan: str, records: list[Record]) -> Site:
    names = unique_ids(records, "image_id")
    waypoints: list[Waypoint] = []
    clear: dict[int, set[int]] = {}  # of the included viewpoints, by their place in the file
    problems = Problems()
    for number, record in enumerate(records):
        with problems:
            if record.field("included").as_flag():
                pose = _exactly(16, record.field("pose")).items()
                waypoints.append(Waypoint(names[number], tuple(parse_metres(pose[n]) for n in (3, 7, 11))))
                clear[number] = _set_flags(_exactly(len(records), record.field("unobstructed")))
    problems.raise_any()
    links = [(a, b) for a in clear for b in sorted(clear[a]) if b in clear]
    problems.extend(
        str(records[a].error(f"the way from {names[a]} to {names[b]} is unobstructed, but not the way back"))
        for a, b in links
        if a not in clear[b]
    )
    problems.raise_any()
    site = Site.of(scan, waypoints, ((names[a], names[b]) for a, b in links))
    return replace(site, excluded=frozenset(names) - site.waypoints.keys())


def _exactly(count: int, values: Record) -> Record:
    if len(values.as_list()) != count:
        raise values.error(f"expected {count} values, found {len(values.value)}")
    return values


def _set_flags(flags: Record) -> set[int]:
    values = flags.value
    # R2R's graphs hold two million flags, so the usual spelling is not looked at one by one.
    if set(map(type, values)) != {bool}:
        values = [flag.as_flag() for flag in flags.items()]
    return set(compress(range(len(values)), values))
