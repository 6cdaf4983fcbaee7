"""`spool/`: the open round's updates, one file a robot, written as their chunks arrive."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shared.protocol.messages import Blob
from shared.protocol.transfer.chunks import describe
from shared.storage import cannot_write, sync_folder


class Spool:
    def __init__(self, run: Path) -> None:
        self._folder = run / "spool"
        self._folder.mkdir(exist_ok=True)
        self._paths: dict[str, Path] = {}

    def path(self, client: str) -> Path:
        if client not in self._paths:  # Hashed, since two names may differ only in case.
            self._paths[client] = self._folder / hashlib.sha256(client.encode()).hexdigest()[:32]
        return self._paths[client]

    def write(self, client: str, offset: int, data: bytes) -> None:
        with _open(self.path(client)) as descriptor:
            _write_all(descriptor, offset, data)

    def write_inflated(self, client: str, payload: bytes) -> Path:
        """Writes a scratch copy of a compressed update, from which single tensors can be read."""
        path = self.path(client).with_suffix(".inflated")
        with _open(path) as descriptor:
            _write_all(descriptor, 0, payload)
        return path

    def make_durable(self, client: str) -> None:
        with _open(self.path(client)) as descriptor:
            os.fsync(descriptor)
            sync_folder(self._folder)

    def read(self, client: str, update: Blob) -> bytes | None:
        """Returns the stored update, or None if its bytes are not those that were offered."""
        with _open(self.path(client)) as descriptor:
            payload = os.pread(descriptor, update.size, 0)
        return payload if describe(payload) == update else None

    def clear(self, keep: Iterable[str] = ()) -> None:
        kept = {self.path(client).name for client in keep}
        for path in self._folder.iterdir():
            if path.stem not in kept:
                path.unlink()
        self._paths.clear()


def read_range(path: Path, start: int, stop: int) -> bytes:
    # This is called for every tensor of every update, and a file object would cost more than the read.
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.pread(descriptor, stop - start, start)
    finally:
        os.close(descriptor)


def _write_all(descriptor: int, offset: int, data: bytes) -> None:
    written = 0
    while written < len(data):  # A disk that fills up takes a part, and fails only at the next attempt.
        written += os.pwrite(descriptor, data[written:], offset + written)


@contextmanager
def _open(path: Path) -> Iterator[int]:
    """Yields a descriptor, since a file object would double the system calls for a chunk."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        raise cannot_write(path, error) from None
