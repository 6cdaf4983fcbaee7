"""The store: the only code that reads and writes the files of the sites in a data folder.

    waypoints/<site>.jsonl               the map: waypoints, lanes, names, and perhaps captions
    captions/<site>.json                 captions, if the map has none
    actions/<site>.jsonl                 what vehicles do at doors, lifts and docks; people write it
    train.jsonl, val_seen.jsonl, ...     demonstrations, of all the folder's sites
    maps/<site>.png, .json               the occupancy picture that the site is drawn over
    maps/<site>.keepout.png, .json       the keep-out mask that it was imported with
    maps/<site>.settings.json            the other settings of that import
    maps/<site>.imported.jsonl           the map as it was imported, before any edit
    maps/<site>.before-<n>/              the site as it was before an import that lost something
    maps/<site>.removed.jsonl            waypoints as they were before an edit took them or their lanes away
    maps/<site>.<split>.set-aside.jsonl  demonstrations that an earlier release moved out of a split

Edits take turns under a lock on the folder, and each starts from the files as they then are. Readers take no
lock, as every write leaves the files sound (see `patches`).
"""

import fcntl
import hashlib
import json
import logging
import os
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from shared.errors import ConflictError, InputError, did_you_mean
from shared.navigation.graph import walk_faults
from shared.reading import read_text
from shared.records import Problems, Record, read_records
from shared.site import layout, patches
from shared.site.demonstrations import (
    Demonstration,
    format_demonstration,
    parse_demonstrations,
    with_instructions,
)
from shared.site.imports import Backdrop, ImportRecord, ImportSettings
from shared.site.model import MAX_WAYPOINTS, Lane, Site
from shared.site.patches import Patch
from shared.site.rules import FixtureActions, parse_as
from shared.site.waypoints import format_map, listed_lanes, parse_captions, parse_map, waypoint_fields

T = TypeVar("T")

_ATTEMPTS = 5  # of an edit, while an editor that knows nothing of our lock saves the map

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Change:
    """What one edit wrote, from which the store can undo it."""

    patches: list[Patch]

    @property
    def size(self) -> int:
        """The bytes that it holds, which are none if the edit changed nothing."""
        return sum(len(patch.before or b"") + len(patch.after or b"") for patch in self.patches)


class Edited(NamedTuple):
    before: Site
    after: Site
    change: Change


class SiteStore:
    """The sites in one folder.

    What was read is kept until its file changes, and threads may share a store.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{path}: not a folder")
        self._map_files: dict[str, list[Path]] = {}
        self._cache: dict[Hashable, tuple[object, Any]] = {}
        self._cache_lock = threading.RLock()
        self._logged: set[str] = set()

    def names(self) -> list[str]:
        """Returns the sites that have a map."""
        self._map_files = layout.graph_files(self.path)
        return sorted(self._map_files)

    def choose(self, name: str | None = None) -> str:
        """Returns the site that was named, or else the folder's only one."""
        if not (names := self.names()):
            raise InputError(f"{self.path}: holds no site; `edgenavi site import` makes one from a map")
        return choose_site(names, name, str(self.path))

    def splits(self) -> list[str]:
        return layout.split_names(self.path)

    def map_file(self, name: str) -> Path:
        if not any(file.exists() for file in self._map_files.get(name, ())):
            name = self.choose(name)
        return layout.only(self._map_files[name], f"the graph of {name}")

    def removed_file(self, name: str) -> Path:
        return self.path / "maps" / f"{name}.removed.jsonl"

    def caption_file(self, name: str) -> Path | None:
        """Returns the file that holds the site's captions, if they are not in its map."""
        files = layout.caption_files(self.path).get(name, [])
        if files and any(self.read_map(name).captions):
            files = [*files, self.map_file(name)]
        return layout.only(files, f"the captions of {name}") if files else None

    def read_map(self, name: str) -> Site:
        """Returns the site as its map file and its vehicles' actions describe it."""
        name = unicodedata.normalize("NFC", name)
        file, actions = self.map_file(name), self._actions_files(name)

        def parse() -> Site:
            return replace(self._parse_map(name, _map_records(file)), fixture_actions=_read_actions(actions))

        return self._cached(("map", name), stamps([file, *actions]), parse)

    def read_captions(self, file: Path) -> dict[str, tuple[str, ...]]:
        problems = Problems()
        captions = parse_captions(read_records(file, problems), problems)
        problems.raise_any()
        return captions

    def read_captioned(self, name: str) -> Site:
        """Returns the site with its captions.

        Those of a file are read anew each time, as they may be large.
        """
        site = self.read_map(name)
        if (file := self.caption_file(site.name)) is None:
            return site
        captions = self.read_captions(file)
        return site.with_waypoints(
            *(replace(w, captions=captions.get(w.id, ())) for w in site.waypoints.values())
        )

    def read_split(self, split: str, problems: Problems) -> list[Demonstration]:
        """Returns a split's demonstrations of all sites, and adds its unreadable records to `problems`."""
        files, only_site = layout.split_files(self.path, split), self._only_site()

        def parse() -> tuple[list[Demonstration], Problems]:
            unread = Problems()
            parsed = parse_demonstrations(_split_records(files, unread), only_site, unread)
            # Only an edit needs a record's fields, and those of a research data set take gigabytes.
            return [replace(d, record=d.record and replace(d.record, value=None)) for d in parsed], unread

        demonstrations, unread = self._cached(("split", split), (stamps(files), only_site), parse)
        problems.extend(unread)
        return demonstrations

    def read_demonstrations(self, name: str, problems: Problems) -> list[Demonstration]:
        """Returns the site's part of the train split, which it need not have."""
        return [each for each in self.read_split("train", problems) if each.taught.scan == name]

    def is_being_written(self, split: str) -> bool:
        """Whether the split's file ends in the middle of a line, as it does while a logger writes one."""
        return any(map(patches.ends_mid_line, layout.split_files(self.path, split)))

    def misfits(
        self, name: str, demonstrations: Iterable[Demonstration], advice: str = ""
    ) -> Iterator[tuple[str, bool]]:
        """Yields a note on each record whose path does not fit the map, and whether an edit explains that.

        `advice` ends a note on a path that merely has a gap.
        """
        site, seen, lost = self.read_map(name), set(), None
        for each in demonstrations:
            if each.record is None or (place := (each.record.file, each.record.place)) in seen:
                continue
            seen.add(place)
            if faults := walk_faults(site.graph, each.taught.path):
                lost = site.closed | self.removed_lanes(name) if lost is None else lost
                is_explained = each.predates_map or (bool(each.steps) and each.steps - site.lanes <= lost)
                closed = min(each.steps & site.closed, default=None)
                cause = f"the lane from {closed[0]!r} to {closed[1]!r} is closed" if closed else faults[0]
                is_gap = not is_explained and {*each.taught.path} <= site.waypoints.keys()
                fate = "takes a detour" if each.on_map(site.graph) else "is set aside"
                yield (
                    str(each.record.error(f"{cause}, so this demonstration {fate}{advice * is_gap}")),
                    is_explained,
                )

    def log_once(self, warnings: Iterable[str]) -> None:
        """Logs the first few warnings that this store has not logged before."""
        new = Problems(warning for warning in warnings if warning not in self._logged)
        self._logged.update(new)
        for line in new.first_lines():
            _log.warning("%s", line)

    def removed_lanes(self, name: str) -> set[Lane]:
        """Returns the lanes that the waypoints in the site's file of removals had."""
        file = self.removed_file(name)
        return listed_lanes(read_records(file, Problems())) if file.exists() else set()

    def demonstrated_lanes(self, name: str) -> set[Lane]:
        """Returns the steps of the site's readable demonstrations, in every split."""
        unread, steps = Problems(), set[Lane]()
        for split in self.splits():
            with unread:
                steps.update(*(d.steps for d in self.read_split(split, unread) if d.taught.scan == name))
        return steps

    def read_backdrop(self, name: str) -> Backdrop | None:
        return _read_picture(*self._backdrop_files(name))

    def read_keepout(self, name: str) -> Backdrop | None:
        """Returns the site's copy of the keep-out mask that it was imported with."""
        return _read_picture(*self._backdrop_files(f"{name}.keepout"))

    def read_original(self, name: str) -> Site | None:
        """Returns the site's map as it was last imported, if there is a record of that."""
        file = self._import_files(name)[0]
        if name not in self.names() or not file.exists():
            return None
        try:
            return self._cached(
                ("original", name), stamps([file]), lambda: parse_map(name, _map_records(file))
            )
        except InputError:
            raise InputError(
                f"{file}: is damaged; delete it, and the next import will infer your edits"
            ) from None

    def read_import_settings(self, name: str) -> ImportSettings:
        """Returns the settings of the site's last import, or else the defaults."""
        file = self._import_files(name)[1]
        if name not in self.names() or not file.exists():
            return ImportSettings()
        try:
            return msgspec.json.decode(read_text(file), type=ImportSettings)
        except msgspec.DecodeError as error:
            raise InputError(f"{file}: {error}; mend it, or delete it and import the map again") from None

    def next_copy(self, name: str) -> Path:
        """Returns the folder in which the next import that loses anything keeps the site as it was."""
        folders = (self.path / "maps" / f"{name}.before-{number}" for number in count(1))
        return next(folder for folder in folders if not any(folder.glob("*/*")))

    def files(self, name: str) -> list[Path]:
        """Returns the site's files (map, captions, actions, train split and backdrop) and their folders.

        A folder's stamp changes when a file appears in it, so the stamps of this list show every change.
        """
        files = [*layout.graph_files(self.path).get(name, []), *layout.caption_files(self.path).get(name, [])]
        files += layout.split_files(self.path, "train")
        files += [*self._backdrop_files(name), *self._actions_files(name)]
        return sorted({self.path, self.path / "captions", *files, *(file.parent for file in files)})

    def map_version(self, name: str) -> str:
        """Returns a hash of the map's file, so that undoing an edit leads back to the version before it."""
        files = layout.graph_files(self.path).get(name, [])
        return self._cached(("version", name), stamps(files), lambda: _digest(map(Path.read_bytes, files)))

    def read_editable(self, name: str) -> Site:
        """Returns the site as an edit would find it, which is empty if there is none yet."""
        site = self.read_map(name) if name in self.names() else Site(name)
        return site.with_demonstrations(self._editable_demonstrations(name))

    def edit(self, name: str, edit: Callable[[Site], Site], version: str | None = None) -> Edited:
        """Applies an edit to the site as it is now, or to an empty one, and stores the result.

        With a `map_version`, the edit is refused if the map has changed since.
        """
        return self.replace_map(name, lambda site: (edit(site), None), version)

    def replace_map(
        self, name: str, edit: Callable[[Site], tuple[Site, ImportRecord | None]], version: str | None = None
    ) -> Edited:
        """Does the same as `edit`, and stores the record of an import in the same change."""
        if not name or name.startswith(".") or "/" in name or not name.isprintable():
            raise InputError(f"{name!r} cannot name a site's file; give the site another name")
        with self._locked():
            for _ in range(_ATTEMPTS):
                file = (
                    self.map_file(name) if name in self.names() else self.path / "waypoints" / f"{name}.jsonl"
                )
                content = patches.read_if_present(file)
                if version not in (None, _digest([] if content is None else [content])):
                    break
                records = [] if content is None else _map_records(file)
                before = self._parse_map(name, records) if records else Site(name)
                before = before.with_demonstrations(self._editable_demonstrations(name))
                after, record = edit(before)
                if patches.read_if_present(file) == content:
                    done = self._write_copy(before, file) if record and record.is_lossy else []
                    done += self._write_map(file, records, before, after)
                    done += self._write_import(name, record) if record else []
                    return Edited(before, after, Change(done + self._write_demonstrations(before, after)))
        raise ConflictError

    def revert(self, change: Change) -> Change:
        """Undoes a change, unless what it wrote has been changed again.

        Returns the opposite change.
        """
        applied: list[Patch] = []
        with self._locked():
            for patch in (each.inverse() for each in reversed(change.patches)):
                if not patch.fits():
                    for each in reversed(applied):
                        each.inverse().apply()
                    raise ConflictError
                applied.append(patch.apply())
        return Change(applied)

    def _parse_map(self, name: str, records: list[Record]) -> Site:
        if any(record.has("image_id") for record in records):
            raise InputError(f"{records[0].file}: is one of Matterport's graphs, which are not edited")
        return replace(parse_map(name, records), folder=self.path.resolve())

    def _editable_demonstrations(self, name: str) -> Iterator[Demonstration]:
        unread = Problems()
        with unread:
            records = _split_records(layout.split_files(self.path, "train"), unread)
            only_site = name if self.names() in ([], [name]) else None
            yield from (d for d in parse_demonstrations(records, only_site, unread) if d.taught.scan == name)

    def _write_map(self, file: Path, records: list[Record], before: Site, after: Site) -> list[Patch]:
        if replace(after, demonstrations=()) == replace(before, demonstrations=()):
            return []
        if not all(record.has("id") for record in records):
            raise InputError(f"{file}: is one of Matterport's graphs, which are shown but not edited")
        stored = dict(zip(before.waypoints, (record.value for record in records), strict=True))
        return [
            *self._keep_removed(before, after),
            patches.write_records(file, format_map(after, before, stored)),
        ]

    def _keep_removed(self, before: Site, after: Site) -> list[Patch]:
        """Keeps the records of waypoints that go with their additions, or lose a demonstrated lane."""
        gone = [each for name, each in before.waypoints.items() if name not in after.waypoints]
        kept = {each.id for each in gone if each.has_additions}
        if lost := (before.lanes | before.closed) - after.lanes - after.closed:
            kept |= {start for start, _ in lost & self.demonstrated_lanes(before.name)}
        if not kept:
            return []
        file = self.removed_file(before.name)
        earlier = patches.read_all(file) if file.exists() else []
        return [
            patches.write_records(
                file, earlier + [v for k, v in waypoint_fields(before).items() if k in kept]
            )
        ]

    def _write_copy(self, site: Site, file: Path) -> list[Patch]:
        """Copies the site's map, picture and demonstrations to a data folder of their own."""
        folder = self.next_copy(site.name)
        sources = {"waypoints": [file], "maps": self._import_files(site.name)}
        done = [
            patches.write_file(folder / part / each.name, each.read_bytes())
            for part, files in sources.items()
            for each in filter(Path.exists, files)
        ]
        taught = list(map(format_demonstration, site.demonstrations))
        return done + ([patches.write_records(folder / "train.jsonl", taught)] if taught else [])

    def _write_import(self, name: str, record: ImportRecord) -> list[Patch]:
        original = msgspec.json.Encoder().encode_lines(waypoint_fields(record.original).values())
        contents: list[bytes | None] = [original, msgspec.json.encode(record.settings) + b"\n"]
        contents += [*_picture_contents(record.backdrop), *_picture_contents(record.keepout)]
        wanted = zip(self._import_files(name), contents, strict=True)
        changes = (Patch(file, patches.read_if_present(file), content) for file, content in wanted)
        return [patch.apply() for patch in changes if patch.before != patch.after]

    def _write_demonstrations(self, before: Site, after: Site) -> list[Patch]:
        """Appends the new ones before it deletes any, so that a crash loses none."""
        earlier, staying = set(map(id, before.demonstrations)), set(map(id, after.demonstrations))
        done = [
            patches.append_record(layout.annotation_file(self.path, "train", may_be_new=True), fields)
            for fields in (
                format_demonstration(each) for each in after.demonstrations if id(each) not in earlier
            )
        ]
        by_record: dict[int, list[Demonstration]] = defaultdict(list)
        for each in before.demonstrations:
            by_record[id(each.record)].append(each)
        for together in by_record.values():
            left = [each.taught.instruction for each in together if id(each) in staying]
            if len(left) < len(together) and (record := together[0].record):
                shorter = with_instructions(record, left) if left else None
                done += patches.replace_record(record.file, record.value, shorter)
        return done

    def _actions_files(self, name: str) -> list[Path]:
        return [self.path / "actions" / f"{name}{suffix}" for suffix in (".json", ".jsonl")]

    def _import_files(self, name: str) -> list[Path]:
        own = (self.path / "maps" / f"{name}.{end}" for end in ("imported.jsonl", "settings.json"))
        return [*own, *self._backdrop_files(name), *self._backdrop_files(f"{name}.keepout")]

    def _backdrop_files(self, name: str) -> tuple[Path, Path]:
        return self.path / "maps" / f"{name}.png", self.path / "maps" / f"{name}.json"

    def _only_site(self) -> str | None:
        return names[0] if len(names := self.names()) == 1 else None

    def _cached(self, key: Hashable, stamp: object, read: Callable[[], T]) -> T:
        with self._cache_lock:
            if key not in self._cache or self._cache[key][0] != stamp:
                self._cache[key] = stamp, read()
            return cast(T, self._cache[key][1])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Holds the folder against other processes and threads. A folder made for nothing goes again."""
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            if is_new and not any(self.path.iterdir()):
                self.path.rmdir()
            os.close(descriptor)


def choose_site(names: Sequence[str], wanted: str | None, holder: str) -> str:
    """Returns the wanted one of a holder's sites, which needs no naming if it is the only one."""
    if wanted is None and len(names) > 1:
        raise InputError(f"{holder}: holds {len(names)} sites; {did_you_mean('', names)}", argument="scan")
    if (name := unicodedata.normalize("NFC", wanted or names[0])) not in names:
        raise InputError(f"{holder}: has no site {name!r}; {did_you_mean(name, names)}")
    return name


def stamps(paths: Iterable[Path]) -> list[object]:
    """Returns a value that changes whenever one of the files is written, replaced, made or deleted."""
    found: list[object] = []
    for path in paths:
        try:
            status = path.stat()
            found.append((path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            found.append(path)
    return found


def _map_records(file: Path) -> list[Record]:
    problems = Problems()
    records = list(islice(read_records(file, problems), MAX_WAYPOINTS + 1))
    problems.raise_any()
    if not 0 < len(records) <= MAX_WAYPOINTS:
        amount = "too many" if records else "no"
        raise InputError(f"{file}: has {amount} waypoints, and a site has 1 to {MAX_WAYPOINTS:,}")
    return records


def _read_picture(picture: Path, placing: Path) -> Backdrop | None:
    if not placing.exists():
        return None
    try:
        fields = map(json.loads(read_text(placing)).get, Backdrop._fields[1:])
        return msgspec.convert([picture.read_bytes(), *fields], Backdrop)
    except (OSError, ValueError, AttributeError, msgspec.ValidationError):
        raise InputError(f"{placing}: it or its picture is damaged; import the map again") from None


def _picture_contents(picture: Backdrop | None) -> list[bytes | None]:
    if picture is None:
        return [None, None]
    placing = json.dumps({"resolution": picture.resolution, "origin": picture.origin}) + "\n"
    return [picture.png, placing.encode()]


def _read_actions(files: Iterable[Path]) -> tuple[FixtureActions, ...]:
    listed, problems = [], Problems()
    for file in filter(Path.exists, files):
        for record in read_records(file, problems):
            with problems:
                listed.append(parse_as(record, FixtureActions))
    problems.raise_any()
    return tuple(listed)


def _split_records(files: Sequence[Path], problems: Problems) -> Iterable[Record]:
    """Returns a split's records in their order, with those of its set-aside files back at their places."""
    if len(files) == 1 and not layout.is_set_aside(files[0]):
        return read_records(files[0], problems)
    records: list[Record] = []
    for file in files:
        for record in read_records(file, problems):
            with problems:
                place = record.field("place").as_number() if layout.is_set_aside(file) else len(records)
                records.insert(int(min(max(place, 0), len(records))), record)
    return records


def _digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(contents)).hexdigest()[:24]
