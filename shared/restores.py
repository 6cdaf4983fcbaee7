"""Notices when a backup is restored, and keeps it from undoing what a folder's guarded files say.

`.latest/` holds a record of those files, and an empty witness whose name has the record's ctime. No copy
can keep a ctime, so only the folder in which the record was written finds it genuine. Each record has a new
name, so it outlives a backup that is copied over the folder, and the older files can then be replaced again.
A folder that is replaced whole can only be noticed, and a snapshot of a file system not even that.

Only one process at a time may call these functions on a folder.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shared.errors import StorageError
from shared.storage import cannot_write, sync_folder, write_atomically

RECORDS = ".latest"


class _File(Struct, frozen=True):
    content: bytes
    mtime_ns: int


class _Record(Struct, frozen=True):
    number: int = 0  # A kill can leave two records, and the higher counts.
    files: dict[str, _File | None] = {}
    changing: tuple[str, ...] = ()  # files that we may have written since


class Finding(NamedTuple):
    is_copy: bool  # or from a release that kept no record
    put_back: list[str]  # files that older ones had replaced
    changed: list[str]  # files edited or deleted, or restored without their dates

    def describe(self) -> str:
        """What happened to the folder; empty if nothing did."""
        if self.is_copy:
            return "was restored, copied, or last used by an earlier release"
        changed = f"had {', '.join(self.changed)} edited, deleted or restored"
        put_back = f"had a backup copied over it, so the newer {', '.join(self.put_back)} came back"
        return ", and ".join([put_back] * bool(self.put_back) + [changed] * bool(self.changed))


def check_folder(folder: Path, state: Sequence[str]) -> Finding:
    """Put back what a backup has replaced. A folder without a record is new, unless it has any of `state`."""
    if (record := _genuine_record(folder)) is None:
        return Finding(bool(_witnesses(folder)) or any((folder / name).exists() for name in state), [], [])
    finding = Finding(False, [], [])
    for name, known in record.files.items():
        found = _read(folder / name)
        if (found and found.content) == (known and known.content):
            continue
        if found and known and found.mtime_ns < known.mtime_ns:
            write_atomically(folder / name, known.content, mode=0o600)
            finding.put_back.append(name)
        elif name not in record.changing:
            finding.changed.append(name)
    return finding


def accept_folder(folder: Path, guarded: Sequence[str]) -> None:
    """Record the files as they are. Read them first, or damage would be recorded and later put back."""
    record, files = _genuine_record(folder), {name: _read(folder / name) for name in guarded}
    if record is None or record.files != files or record.changing:
        _write(folder, replace(record or _Record(), files=files, changing=()))


@contextmanager
def changing(folder: Path, *names: str) -> Iterator[None]:
    """Surrounds our own writes to guarded files. `check_folder` still finds changes to the others."""
    if (record := _genuine_record(folder)) is None:
        yield
        return
    record = _write(folder, replace(record, changing=names))
    yield
    files = record.files | {name: _read(folder / name) for name in names}
    _write(folder, replace(record, files=files, changing=()))


def _read(path: Path) -> _File | None:
    try:
        return _File(path.read_bytes(), path.stat().st_mtime_ns)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"{path}: cannot be read: {error.strerror}") from None


def _witnesses(folder: Path) -> list[Path]:
    return list((folder / RECORDS).glob("*.json.*"))


def _witness_of(record: Path) -> Path:
    return record.with_name(f"{record.name}.{record.stat().st_ctime_ns}")


def _genuine_record(folder: Path) -> _Record | None:
    records = []
    for path in (folder / RECORDS).glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            if _witness_of(path).exists():
                records.append(msgspec.json.decode(path.read_bytes(), type=_Record))
    return max(records, key=lambda record: record.number, default=None)


def _write(folder: Path, record: _Record) -> _Record:
    """Witnesses come last and go first, so that a kill leaves none without its record."""
    record, records = replace(record, number=record.number + 1), folder / RECORDS
    try:
        records.mkdir(mode=0o700, exist_ok=True)
        earlier = [*_witnesses(folder), *records.glob("*.json"), *records.glob(".*.partial")]
        path = records / f"{secrets.token_hex(8)}.json"
        write_atomically(path, msgspec.json.encode(record), mode=0o600)
        _witness_of(path).touch()
        sync_folder(records)
        for file in earlier:
            file.unlink()
    except OSError as error:
        raise cannot_write(records, error) from None
    return record
