"""Gives a waypoint the names that people call it by."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from edge_client.maps.waypoint_file import WaypointFile, choose_scan
from shared.errors import InputError, did_you_mean
from shared.records import MAX_NAME_LENGTH
from sim_bridges.data.graphs import MAX_NAMES


def name_waypoint(
    folder: Path, scan: str | None, waypoint: str, names: Sequence[str], remove: bool = False
) -> tuple[list[str], list[str]]:
    """Adds or removes names. Gives all that the waypoint then has, and notes."""
    file = WaypointFile.of(folder, choose_scan(folder, scan))
    by_id = {record["id"]: record for record in file.waypoints}
    if (record := by_id.get(unicodedata.normalize("NFC", waypoint.strip()))) is None:
        raise InputError(f"{file.path}: has no waypoint {waypoint!r}; {did_you_mean(waypoint, by_id)}")
    held = {_key(name): name for name in record.get("names") or ()}
    given = {_key(name): name for name in map(_tidy, names)}
    for key, name in given.items():
        if not remove:
            held[key] = name
        elif held.pop(key, None) is None:
            raise InputError(f"{waypoint!r} is not called {name!r}; {did_you_mean(name, held.values())}")
    if len(held) > MAX_NAMES:
        raise InputError(f"a waypoint has at most {MAX_NAMES} names")
    record["names"] = list(held.values())
    file.save()
    return record["names"], [
        f"{other['id']!r} is called {name!r} too, so a plan to go there may be unsure"
        for other in file.waypoints
        for name in other.get("names") or ()
        if other is not record and not remove and _key(name) in given
    ]


def _tidy(name: str) -> str:
    tidy = unicodedata.normalize("NFC", " ".join(name.split()))
    if len(tidy) > MAX_NAME_LENGTH or not any(map(str.isalnum, tidy)):
        raise InputError(f"{name[:60]!r}: a name has letters or digits, and {MAX_NAME_LENGTH} at most")
    if {"Cc", "Cs"} & set(map(unicodedata.category, tidy)):
        raise InputError(f"{name!r}: a name is UTF-8 text without control characters")
    return tidy


def _key(name: str) -> str:
    return " ".join(name.casefold().split())
