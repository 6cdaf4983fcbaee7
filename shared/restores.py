"""Notices when a folder was restored from a backup, and puts back the newer versions of guarded files.

`.latest/` holds a record with the contents of the guarded files, and an empty marker file whose name contains
the record's ctime. Copying a file changes its ctime, so the two match only in the folder where the record was
written. Each record has a new name, so it survives when a backup is copied over the folder, and the newer
contents can then be put back. If the whole folder is replaced, that is noticed but cannot be undone. A
rollback to a snapshot of the file system is not noticed.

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


class FolderChanges(NamedTuple):
    """What happened to a folder since its files were last recorded."""

    is_copy: bool  # It has no record of its own, as after a restore or a release that kept none.
    put_back: list[str]  # files that older ones had replaced
    changed: list[str]  # files edited or deleted, or restored without their dates

    def describe(self) -> str:
        """Returns the changes as words that follow the folder's name, or an empty string for none."""
        if self.is_copy:
            return "was restored, copied, or last used by an earlier release"
        changed = f"had {', '.join(self.changed)} edited, deleted or restored"
        put_back = f"had a backup copied over it, so the newer {', '.join(self.put_back)} came back"
        return ", and ".join([put_back] * bool(self.put_back) + [changed] * bool(self.changed))


def check_folder(folder: Path, state: Sequence[str]) -> FolderChanges:
    """Puts back the files that a backup has replaced, and returns what happened to the folder.

    A folder without a record counts as new, unless it holds one of the files named in `state`.
    """
    if (record := _original_record(folder)) is None:
        was_used = bool(_markers(folder)) or any((folder / name).exists() for name in state)
        return FolderChanges(was_used, [], [])
    changes = FolderChanges(False, [], [])
    for name, known in record.files.items():
        found = _read(folder / name)
        if (found and found.content) == (known and known.content):
            continue
        if found and known and found.mtime_ns < known.mtime_ns:
            write_atomically(folder / name, known.content, mode=0o600)
            changes.put_back.append(name)
        elif name not in record.changing:
            changes.changed.append(name)
    return changes


def accept_folder(folder: Path, guarded: Sequence[str]) -> None:
    """Records the guarded files as they are. Validate them first, or damage would be recorded too."""
    record, files = _original_record(folder), {name: _read(folder / name) for name in guarded}
    if record is None or record.files != files or record.changing:
        _write(folder, replace(record or _Record(), files=files, changing=()))


@contextmanager
def changing(folder: Path, *names: str) -> Iterator[None]:
    """Marks writes to the named files as our own. `check_folder` still finds changes to the others."""
    if (record := _original_record(folder)) is None:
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


def _markers(folder: Path) -> list[Path]:
    return list((folder / RECORDS).glob("*.json.*"))


def _marker_of(record: Path) -> Path:
    return record.with_name(f"{record.name}.{record.stat().st_ctime_ns}")


def _original_record(folder: Path) -> _Record | None:
    records = []
    for path in (folder / RECORDS).glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            if _marker_of(path).exists():
                records.append(msgspec.json.decode(path.read_bytes(), type=_Record))
    return max(records, key=lambda record: record.number, default=None)


def _write(folder: Path, record: _Record) -> _Record:
    """Replaces the record. A marker is made last and deleted first, so a kill leaves none by itself."""
    record, records = replace(record, number=record.number + 1), folder / RECORDS
    try:
        records.mkdir(mode=0o700, exist_ok=True)
        earlier = [*_markers(folder), *records.glob("*.json"), *records.glob(".*.partial")]
        path = records / f"{secrets.token_hex(8)}.json"
        write_atomically(path, msgspec.json.encode(record), mode=0o600)
        _marker_of(path).touch()
        sync_folder(records)
        for file in earlier:
            file.unlink()
    except OSError as error:
        raise cannot_write(records, error) from None
    return record
