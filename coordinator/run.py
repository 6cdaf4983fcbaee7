"""Creates, reads and steers a run folder. All but creating work whether or not the run is being served."""

import secrets
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
from msgspec.structs import replace

from coordinator.access.accounts import check_access
from coordinator.aggregation.rule import find_rule
from coordinator.records import Progress, RoundRecord
from coordinator.secure.settings import check_privacy
from coordinator.status import read_status as read_status
from coordinator.store.database import FILE_NAME, create_database, open_database
from coordinator.store.run_store import Models, RunStore
from shared.errors import InputError, StorageError
from shared.protocol.codec import decode, encode, is_encodable
from shared.protocol.transfer import describe
from shared.settings.choices import changed
from shared.settings.schema import Settings
from shared.storage import is_locked, lock_folder, sync_folder
from shared.weights import Weights

_ROLLBACK_SECONDS = 60.0


def is_run(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


def create_run(folder: Path, settings: Settings, weights: Weights) -> None:
    find_rule(settings.federation.aggregation)
    check_privacy(settings)
    master = {name: np.asarray(tensor, np.float32) for name, tensor in weights.items()}
    for name, tensor in master.items():
        if not tensor.size or not is_encodable(tensor):
            raise InputError(f"the first weights' {name!r} is empty, or holds values that are not finite")
    snapshot = encode(master, settings.federation.download_bits)
    with lock_folder(folder):
        if is_run(folder):
            raise InputError(f"{folder}: holds a run already; serve it, or choose another folder")
        check_access(folder)
        Models(folder).write(0, master, {}, snapshot)
        progress = Progress(run=secrets.token_hex(8), settings=settings, model=describe(snapshot))
        create_database(folder, progress)
        sync_folder(folder)


def read_settings(folder: Path) -> Settings:
    with open_database(folder) as database:
        return database.progress().settings


def read_history(folder: Path) -> list[RoundRecord]:
    with open_database(folder) as database:
        return database.rounds()


def read_global(folder: Path) -> Weights:
    """Returns the global model, as a robot would get it now."""
    return _read_current(folder, lambda models, progress: decode(models.snapshot(progress)))


def read_weights(source: Path) -> Weights:
    """Returns the full-precision model of a run, or the tensors in a safetensors file."""
    if source.is_dir():
        return _read_current(source, lambda models, progress: models.master(progress.closed))
    try:
        return dict(safetensors.numpy.load_file(source))
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{source}: is neither a run nor a readable safetensors file: {error}") from None


def pause_run(folder: Path) -> None:
    """Pauses the run. Updates are still taken, but no round opens or closes."""
    _steer(folder, lambda progress: replace(_unfinished(folder, progress), paused=True))


def resume_run(folder: Path) -> None:
    _steer(folder, lambda progress: replace(_unfinished(folder, progress), paused=False))


def stop_run(folder: Path) -> None:
    """Ends the run, with the current model as the final one."""
    _steer(folder, lambda progress: replace(progress, stopped=True, paused=False))


def extend_run(folder: Path, rounds: int) -> None:
    """Adds rounds to those planned, or to those closed if the run is done. A continuous run just goes on."""

    def extend(progress: Progress) -> Progress:
        if progress.settings.federation.continuous:
            if not progress.stopped:
                raise InputError(f"{folder}: is continuous, so it has no last round to move")
            return replace(progress, stopped=False)
        planned = progress.closed if progress.is_done else progress.settings.federation.rounds
        settings = changed(progress.settings, {"federation.rounds": planned + rounds})
        return replace(progress, settings=settings, stopped=False)

    if rounds < 1:
        raise InputError(f"a run can be extended by 1 round or more, not by {rounds}")
    _steer(folder, extend)


def roll_back_run(folder: Path, restored: int) -> None:
    """Brings back the model of an earlier round. If the run is being served, its coordinator does it."""
    with open_database(folder) as database:
        with database.transaction():
            closed = database.progress().closed
            if restored not in (kept := Models(folder).checkpoints(closed)):
                choices = ", ".join(map(str, kept)) or "none"
                raise InputError(f"{folder}: has no earlier model of round {restored}; those kept: {choices}")
            Models(folder).master(restored)  # Damage must not end the coordinator.
            database.put_rollback(restored)
        give_up_at = time.monotonic() + _ROLLBACK_SECONDS
        while database.rollback() is not None:
            if not is_locked(folder):
                with lock_folder(folder):
                    if database.rollback() is not None:
                        RunStore(folder, database).roll_back(restored)
            elif time.monotonic() > give_up_at:
                raise StorageError(f"{folder}: its coordinator has not rolled it back yet; restart that")
            time.sleep(0.05)


def _unfinished(folder: Path, progress: Progress) -> Progress:
    if progress.is_done:
        raise InputError(f"{folder}: is done; `edgenavi coordinator extend` adds rounds")
    return progress


def _steer(folder: Path, change: Callable[[Progress], Progress]) -> None:
    with open_database(folder) as database, database.transaction():
        database.put_progress(change(database.progress()))


def _read_current(folder: Path, read: Callable[[Models, Progress], Weights]) -> Weights:
    with open_database(folder) as database:
        while True:
            progress = database.progress()
            try:
                return read(Models(folder), progress)
            except (StorageError, FileNotFoundError):
                if database.progress().closed == progress.closed:  # Otherwise a new round pruned the file.
                    raise
