"""Opens any feature file as a store.

A file in a published format, TSV or HDF5, is converted once, and again when it changes. It is read as a
stream, with one panorama in memory at a time.
"""

import base64
import fcntl
import logging
import os
import unicodedata
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from shared.errors import InputError, StorageError, require_extra
from shared.navigation.views import VIEWS
from shared.reading import MIB, file_stamp, open_text
from shared.records import Problems
from shared.seeds import stable_hash
from shared.storage import cannot_write
from sim_bridges.features.store import (
    MAGIC,
    MAX_WIDTH,
    FeatureStore,
    StoreWriter,
    remove_unfinished,
    write_store,
)

CACHE_SUFFIX = ".edgenavi-cache"
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"

log = logging.getLogger(__name__)

MAX_TSV_BYTES = 256 * 1024 * MIB
_MAX_LINE_LENGTH = 2 * MIB  # the widest panorama takes 1.5 MiB as base64
_MAX_PROBLEMS = 100  # A file with more is some other kind of file, so reading stops.


def open_features(path: Path) -> FeatureStore:
    try:
        with path.open("rb") as file:
            head = file.read(len(MAGIC))
    except OSError as error:
        raise InputError(f"{path}: cannot be read as a feature file: {error.strerror}") from None
    if head == MAGIC:
        return FeatureStore(path)
    source = ":".join(map(str, file_stamp(path)))
    beside, in_user_cache = _cache_files(path)
    if store := _open_if_current(path, beside, source) or _open_if_current(path, in_user_cache, source):
        return store
    cache = beside if os.access(beside.parent, os.W_OK) else in_user_cache
    return _convert(path, cache, source, hdf5=head.startswith(_HDF5_MAGIC))


def _cache_files(path: Path) -> tuple[Path, Path]:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgenavi")
    name = path.name + CACHE_SUFFIX
    return path.with_name(name), user_cache / f"{stable_hash(str(path.resolve())):016x}-{name}"


def _open_if_current(path: Path, cache: Path, source: str) -> FeatureStore | None:
    with suppress(OSError, StorageError):
        if (store := FeatureStore(cache, origin=path)).source == source:
            return store
    return None


def _convert(path: Path, cache: Path, source: str, hdf5: bool) -> FeatureStore:
    """Converts the file into the cache, and returns the store.

    One process converts while the others wait. If it is killed, its lock goes and the next takes over.
    """
    try:
        cache.parent.mkdir(parents=True, exist_ok=True)
        lock = cache.with_name(f".{cache.name}.lock").open("ab")
    except OSError as error:
        raise cannot_write(cache, error) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if store := _open_if_current(path, cache, source):
            return store
        log.info("converting %s, once, into %s", path, cache)
        remove_unfinished(cache)
        try:
            with write_store(cache, source=source) as writer:
                (_copy_hdf5 if hdf5 else _copy_tsv)(path, writer)
                if not writer.count:
                    raise InputError(f"{path}: holds no features")
        except InputError:
            # Leave nothing beside a wrong file. Whoever waits for this lock will fail in the same way.
            Path(lock.name).unlink(missing_ok=True)
            raise
        return FeatureStore(cache, origin=path)


def _copy_tsv(path: Path, store: StoreWriter) -> None:
    """Copies rows of scan, viewpoint, picture width and height, field of view, and base64 features."""
    problems = Problems()
    columns = (0, 1, -1)
    with open_text(path, MAX_TSV_BYTES) as text:
        for number in count(1):
            if len(problems) >= _MAX_PROBLEMS or not (line := text.readline(_MAX_LINE_LENGTH)):
                break
            if len(line) == _MAX_LINE_LENGTH:
                raise InputError(
                    f"{path}: line {number}: longer than the limit of {_MAX_LINE_LENGTH // MIB} MiB"
                )
            cells = [cell.strip().strip('"') for cell in line.rstrip().split("\t")]
            try:
                if any(cells) and not line.startswith("#"):
                    columns = _copy_row(cells, columns, store)
            except InputError as error:
                problems.append(f"{path}: line {number}: {error}")
    if problems and not store.count:
        raise InputError(f"{problems[0]}; a feature file is TSV, HDF5 or what `features extract` writes")
    problems.raise_any()


def _copy_hdf5(path: Path, store: StoreWriter) -> None:
    """Copies the data set of [36, width] under each key `<scan>_<viewpoint>`."""
    require_extra("hdf5", "h5py")
    import h5py

    problems = Problems()
    try:
        with h5py.File(path, "r") as file:
            for key in file:
                # A link would make us read a file that the user did not name.
                item = file[key] if isinstance(file.get(key, getlink=True), h5py.HardLink) else None
                own = isinstance(item, h5py.Dataset) and not item.external and not item.is_virtual
                try:
                    _copy_data_set(key, item if own else None, store)
                except InputError as error:
                    problems.append(f"{path}: key {key}: {error}")
                if len(problems) >= _MAX_PROBLEMS:
                    break
    except (OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):  # An error of the system, such as a full disk, is not damage.
            raise
        raise InputError(f"{path}: the HDF5 data is damaged or cut short: {error}") from None
    problems.raise_any()


def _copy_row(cells: list[str], columns: tuple[int, int, int], store: StoreWriter) -> tuple[int, int, int]:
    """Copies one row, and returns the columns of scan, viewpoint and features, which a header can change."""
    if len(cells) < 3 or len(cells) <= max(columns):
        raise InputError(f"expected 6 columns with tabs between them, found {len(cells)}")
    if header := _header(cells):
        return header
    scan, viewpoint, encoded = (cells[column] for column in columns)
    try:
        # Python 3's csv module writes bytes as b'...', and the old extraction scripts do just that.
        data = base64.b64decode(encoded.removeprefix("b'").removesuffix("'"), validate=True)
    except ValueError:
        raise InputError("the features are not base64, or are cut short") from None
    if len(data) % (4 * VIEWS):
        raise InputError(f"the features take {len(data):,} bytes, which is not {VIEWS} rows of float32")
    store.add(
        _normalized(scan),
        _normalized(viewpoint),
        np.frombuffer(data, "<f4").reshape(VIEWS, len(data) // 4 // VIEWS),
    )
    return columns


def _header(cells: list[str]) -> tuple[int, int, int] | None:
    places = [
        [n for n, cell in enumerate(cells) if len(cell) < 30 and cell.lower().startswith(name)]
        for name in ("scan", "viewpoint", "feature")
    ]
    return (places[0][0], places[1][0], places[2][0]) if all(places) else None


def _copy_data_set(key: str, item: np.ndarray | None, store: StoreWriter) -> None:
    scan, _, viewpoint = _normalized(key).partition("_")
    if item is None or not viewpoint or item.dtype.kind not in "fiu":
        raise InputError("expected an array of numbers named <scan>_<viewpoint>")
    if not item.shape or item.size > VIEWS * MAX_WIDTH:
        raise InputError(f"the shape is {item.shape}, not ({VIEWS}, 1 to {MAX_WIDTH})")
    store.add(scan, viewpoint, item[...])


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text)
