"""Files that survive a crash or a full disk, and folders that one process holds at a time."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from shared.errors import StorageError

_PARTIAL_SUFFIX = ".partial"
_LOCK_PAUSE_SECONDS = 0.02


def write_atomically(path: Path, *data: bytes | bytearray | memoryview, mode: int = 0o666) -> None:
    """Writes a file so that, even after a crash, it holds all of `data` or else what it held before."""
    partial = path.with_name(f".{secrets.token_hex(8)}{_PARTIAL_SUFFIX}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.writelines(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise cannot_write(path, error) from None


def sync_folder(folder: Path) -> None:
    """Syncs a folder, without which a new or renamed file may not last through a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def cannot_write(path: Path, error: OSError) -> StorageError:
    return StorageError(
        f"{path}: cannot be written: {error.strerror or error}; what was stored before is kept"
    )


def remove_partial_files(folder: Path) -> None:
    """Clears what writers that were killed left behind. Only the holder of the folder's lock may."""
    for partial in folder.glob(f".*{_PARTIAL_SUFFIX}"):
        partial.unlink(missing_ok=True)


@contextmanager
def lock_folder(folder: Path, wait_seconds: float = 0.2) -> Iterator[None]:
    """Creates the folder and holds it against other processes and threads. A lock dies with its holder."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / ".lock").open("ab")
    except OSError as error:
        raise cannot_write(folder, error) from None
    with lock:
        for _ in range(round(wait_seconds / _LOCK_PAUSE_SECONDS)):  # `is_locked` holds it for a moment.
            if _try_lock(lock, fcntl.LOCK_EX):
                yield
                return
            time.sleep(_LOCK_PAUSE_SECONDS)
    raise StorageError(
        f"{folder}: is in use by another edgenavi process; stop that one, or use another folder"
    )


def is_locked(folder: Path) -> bool:
    with suppress(FileNotFoundError), (folder / ".lock").open("rb") as lock:
        return not _try_lock(lock, fcntl.LOCK_SH)
    return False


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
