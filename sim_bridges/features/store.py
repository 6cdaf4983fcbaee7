"""The feature store: one file of float32 panoramas, written as a stream and read through a memory map.

    bytes 0-15    MAGIC
    16-39         version, start of the index, length of the index: little-endian uint64
    from 4096     [panoramas, 36, width] little-endian float32
    the index     JSON: width, encoder, encoder_name, source, and each scan's viewpoints with their rows

The index comes last so that a writer need not know beforehand what it will be given.
"""

import errno
import glob
import mmap
import os
import secrets
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from shared.errors import InputError, StorageError
from shared.navigation.views import VIEWS
from shared.storage import cannot_write
from shared.weights import Floats

MAGIC = b"edgenavi-views\r\n"
VERSION = 1
MAX_WIDTH = 8192

_HEADER = struct.Struct("<16sQQQ")
_DATA_START = 4096
_MAX_INDEX_BYTES = 2**28


class _Index(msgspec.Struct):
    width: Annotated[int, msgspec.Meta(ge=1, le=MAX_WIDTH)]
    rows: dict[str, dict[str, Annotated[int, msgspec.Meta(ge=0)]]]
    encoder: str = ""
    encoder_name: str = ""
    source: str = ""


class StoreWriter:
    """A writer that takes panoramas one at a time and in any order. The first one sets the width."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.width = 0
        self.count = 0
        self.rows: dict[str, dict[str, int]] = {}

    def add(self, scan: str, viewpoint: str, views: ArrayLike) -> None:
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(views, "<f4")
        place = f"scan {scan}, viewpoint {viewpoint}"
        if not scan or not viewpoint:
            raise InputError("the scan or the viewpoint has no name")
        if values.ndim != 2 or len(values) != VIEWS or not 0 < values.shape[1] <= MAX_WIDTH:
            raise InputError(f"{place}: the shape is {values.shape}, not ({VIEWS}, 1 to {MAX_WIDTH})")
        if self.width and values.shape[1] != self.width:
            raise InputError(f"{place}: the width is {values.shape[1]}, and before it was {self.width}")
        if not np.isfinite(values).all():
            raise InputError(f"{place}: some values are not finite")
        if viewpoint in self.rows.setdefault(scan, {}):
            raise InputError(f"{place}: duplicate id")
        self._file.write(values.data)
        self.width, self.rows[scan][viewpoint] = values.shape[1], self.count
        self.count += 1


@contextmanager
def write_store(
    path: Path, *, encoder: str = "", encoder_name: str = "", source: str = ""
) -> Iterator[StoreWriter]:
    """Yields a writer whose store appears at `path`, whole, when the block ends without an error.

    `encoder` is the image encoder's fingerprint. `source` identifies the file that this one is a copy of.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.seek(_DATA_START)
            writer = StoreWriter(file)
            yield writer
            if not writer.count:
                raise InputError(f"{path}: there are no features to store")
            index = msgspec.json.encode(_Index(writer.width, writer.rows, encoder, encoder_name, source))
            header = _HEADER.pack(MAGIC, VERSION, file.tell(), len(index))
            file.write(index)
            file.seek(0)
            file.write(header)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or error.filename == str(partial):
            raise cannot_write(path, error) from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_unfinished(path: Path) -> None:
    """Deletes what killed writers of this store left behind. No other writer may be running."""
    for partial in path.parent.glob(f"{glob.escape(path.name)}.*.partial"):
        partial.unlink(missing_ok=True)


class FeatureStore:
    """A store opened for reading. Only its index is read at once; panoramas are paged in when used."""

    def __init__(self, path: Path, origin: Path | None = None) -> None:
        self.origin = origin or path  # the file that the user named, for messages
        with path.open("rb") as file:
            index, count = _read_index(path, file)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self.width, self.source = index.width, index.source
        self.encoder, self.encoder_name = index.encoder, index.encoder_name
        self._rows = index.rows
        values = np.frombuffer(mapped, "<f4", count * VIEWS * self.width, _DATA_START)
        self._panoramas = values.reshape(count, VIEWS, self.width)

    def views(self, scan: str, viewpoints: Sequence[str]) -> list[Floats]:
        """Returns a read-only [36, width] array for each viewpoint."""
        rows = [self._row(scan, viewpoint) for viewpoint in viewpoints]
        if missing := [viewpoint for viewpoint, row in zip(viewpoints, rows, strict=True) if row is None]:
            raise InputError(
                f"{self.origin}: scan {scan}: {len(missing):,} of {len(viewpoints):,} viewpoints have no "
                f"features: {', '.join(missing[:3])}{', ...' * (len(missing) > 3)}"
            )
        return [self._panoramas[row] for row in rows]

    def _row(self, scan: str, viewpoint: str) -> int | None:
        # HDF5's keys are <scan>_<viewpoint>. They were cut at the first underscore, which a scan may hold.
        head, _, tail = f"{scan}_{viewpoint}".partition("_")
        return self._rows.get(scan, {}).get(viewpoint, self._rows.get(head, {}).get(tail))


def _read_index(path: Path, file: BinaryIO) -> tuple[_Index, int]:
    damaged = StorageError(f"{path}: the feature store is damaged or cut short; copy or make it again")
    magic, version, start, length = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
    if magic != MAGIC:
        raise damaged
    if version > VERSION:
        raise StorageError(f"{path}: a version {version} feature store needs a newer edgenavi")
    if start < _DATA_START or length > _MAX_INDEX_BYTES or start + length > os.fstat(file.fileno()).st_size:
        raise damaged
    file.seek(start)
    try:
        index = msgspec.json.decode(file.read(length), type=_Index)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise damaged from None
    count, rest = divmod(start - _DATA_START, 4 * VIEWS * index.width)
    if rest or any(row >= count for rows in index.rows.values() for row in rows.values()):
        raise damaged
    return index, count
