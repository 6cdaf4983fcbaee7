"""A site's waypoints as plain records, for whatever edits them. Keys that we do not know are kept."""

import gzip
import json
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shared.errors import InputError, StorageError, did_you_mean
from shared.reading import file_stamp
from shared.records import Problems, read_records
from shared.storage import write_atomically
from sim_bridges.data import layout

Waypoint = dict[str, Any]


class WaypointFile:
    """`waypoints` is in the file's order, and empty if there is no file yet. Ids are read as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = self._stamp_now()
        self.waypoints = _read(path) if self._stamp else []

    @classmethod
    def of(cls, folder: Path, scan: str) -> "WaypointFile":
        """The file that holds this site, or that would."""
        if not scan or scan.startswith(".") or "/" in scan or not scan.isprintable():
            raise InputError(f"{scan!r} cannot name a site's file; choose another name with --scan")
        files = layout.graph_files(folder).get(scan, [folder / "waypoints" / f"{scan}.jsonl"])
        return cls(layout.only(files, f"the graph of {scan}"))

    def save(self) -> None:
        """All or nothing, and never over a change that another program made since we read the file."""
        if self._stamp_now() != self._stamp:
            raise StorageError(f"{self.path}: another program changed it meanwhile; run this again")
        write_records(self.path, self.waypoints)
        self._stamp = self._stamp_now()

    def _stamp_now(self) -> tuple[int, int] | None:
        return file_stamp(self.path) if self.path.exists() else None


def write_records(path: Path, records: Sequence[Any]) -> None:
    """Atomically, in the form that the file's name says: an array for .json, gzip for .gz."""
    lines = [json.dumps(record, ensure_ascii=False) for record in records]
    is_array = path.name.lower().removesuffix(".gz").endswith(".json")
    text = "[\n" + ",\n".join(lines) + "\n]\n" if is_array else "".join(f"{line}\n" for line in lines)
    content = text.encode(errors="backslashreplace")
    rewrite(path, gzip.compress(content) if path.suffix == ".gz" else content)


def rewrite(path: Path, content: bytes) -> None:
    """A user's own file: as an editor would, it follows a link and keeps the permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
        write_atomically(path.resolve(), content, mode=mode)
        path.chmod(mode)  # whatever the umask
    else:
        write_atomically(path, content)


def choose_scan(folder: Path, scan: str | None) -> str:
    """One of the folder's sites. It needs no naming if it is the only one."""
    scans = sorted(layout.graph_files(folder))
    if not scans:
        raise InputError(f"{folder}: holds no site; `edgenavi site import` makes one from a map")
    if scan is None and len(scans) > 1:
        raise InputError(f"{folder}: holds several sites; choose one with --scan: {', '.join(scans[:12])}")
    if scan is not None and scan not in scans:
        raise InputError(f"{folder}: has no site {scan!r}; {did_you_mean(scan, scans)}")
    return scan or scans[0]


def _read(path: Path) -> list[Waypoint]:
    waypoints: dict[str, Waypoint] = {}
    problems = Problems()
    for record in read_records(path, problems):
        with problems:
            name, position = record.field("id").as_name(), record.field("position")
            if name in waypoints:
                raise record.error(f"duplicate id {name!r}")
            if len(position.as_list()) not in (2, 3):
                raise position.error("expected [x, y] or [x, y, z], in metres")
            waypoint = record.value | {"id": name, "position": [n.as_number() for n in position.items()]}
            for key in filter(record.has, ("links", "one_way", "closed")):
                waypoint[key] = [other.as_name() for other in record.listed(key)]
            if record.has("names"):
                names = record.listed("names")
                waypoint["names"] = [n.as_text() if isinstance(n.value, str) else n.as_name() for n in names]
            if record.has("captions"):
                waypoint["captions"] = [text.as_text() for text in record.listed("captions")]
            waypoints[name] = waypoint
    problems.raise_any()
    return list(waypoints.values())
