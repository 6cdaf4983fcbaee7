"""Opens any feature file as a store. A TSV or HDF5 file is converted once, and again when it changes."""

import fcntl
import logging
import os
from contextlib import suppress
from pathlib import Path

from shared.errors import InputError, StorageError
from shared.reading import file_stamp
from shared.seeds import stable_hash
from shared.storage import cannot_write
from sim_bridges.features.published import copy_hdf5, copy_tsv
from sim_bridges.features.store import MAGIC, FeatureStore, remove_unfinished, write_store

CACHE_SUFFIX = ".edgenavi-cache"
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"

log = logging.getLogger(__name__)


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
    if store := _if_current(path, beside, source) or _if_current(path, in_user_cache, source):
        return store
    cache = beside if os.access(beside.parent, os.W_OK) else in_user_cache
    return _convert(path, cache, source, hdf5=head.startswith(_HDF5_MAGIC))


def _cache_files(path: Path) -> tuple[Path, Path]:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgenavi")
    name = path.name + CACHE_SUFFIX
    return path.with_name(name), user_cache / f"{stable_hash(str(path.resolve())):016x}-{name}"


def _if_current(path: Path, cache: Path, source: str) -> FeatureStore | None:
    with suppress(OSError, StorageError):
        if (store := FeatureStore(cache, origin=path)).source == source:
            return store
    return None


def _convert(path: Path, cache: Path, source: str, hdf5: bool) -> FeatureStore:
    """One process converts while the others wait. If it is killed, its lock goes and the next takes over."""
    try:
        cache.parent.mkdir(parents=True, exist_ok=True)
        lock = cache.with_name(f".{cache.name}.lock").open("ab")
    except OSError as error:
        raise cannot_write(cache, error) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if store := _if_current(path, cache, source):
            return store
        log.info("converting %s, once, into %s", path, cache)
        remove_unfinished(cache)
        try:
            with write_store(cache, source=source) as writer:
                (copy_hdf5 if hdf5 else copy_tsv)(path, writer)
                if not writer.count:
                    raise InputError(f"{path}: holds no features")
        except InputError:
            # Leave nothing beside a wrong file. Whoever waits for this lock will fail in the same way.
            Path(lock.name).unlink(missing_ok=True)
            raise
        return FeatureStore(cache, origin=path)
