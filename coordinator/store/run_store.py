"""A run's models and spooled updates, and the commits that keep them in step with its database."""

import hashlib
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from coordinator.records import Client, Heartbeat, Progress, RoundRecord, RunState, Schedule, Verdict
from coordinator.rounds.machine import after_rollback
from coordinator.store.database import Database
from shared.protocol.codec import encode
from shared.protocol.messages import Blob
from shared.protocol.transfer import describe
from shared.settings.choices import changed
from shared.storage import cannot_write, remove_partial_files, sync_folder, write_atomically
from shared.stored_files import damaged, read_tensors, write_tensors
from shared.weights import Weights

_KEPT_RECORDS = 500  # of a continuous run's rounds
_KEPT_ROUNDS = 2  # with all their files
_CHECKPOINTS = {1: 5, 10: 3, 100: 3}  # Of every so many rounds, the latest so many masters are kept.

_log = logging.getLogger(__name__)


class RunStore:
    """The changes that a coordinator makes to its run's folder. Each is committed whole."""

    def __init__(self, folder: Path, database: Database) -> None:
        self.database, self.models, self.spool = database, Models(folder), Spool(folder)

    def recover(self) -> RunState:
        """Returns the stored state. A damaged update loses its verdict, so it is asked for again."""
        database = self.database
        database.check()
        progress, verdicts = database.progress(), database.verdicts()
        for client, verdict in list(verdicts.items()):
            if verdict.offer and self.spool.read(client, verdict.offer.update) is None:
                _log.warning("the stored update of %r is damaged, so it will be sent again", client)
                del verdicts[client]
        with database.transaction():
            database.replace_verdicts(verdicts)
        snapshot = self.models.snapshot(progress)
        return RunState(progress, snapshot, verdicts, database.clients(), database.bytes_in_rounds())

    def store_cohort(
        self, cohort: tuple[str, ...], lacks_quorum: bool, verdicts: dict[str, Verdict], clients: list[Client]
    ) -> None:
        with self.database.transaction():
            progress = replace(self.database.progress(), cohort=cohort, lacks_quorum=lacks_quorum)
            self.database.put_progress(progress)
            self.database.replace_verdicts(verdicts)
            self.database.put_clients(clients)
        if not cohort:
            self.spool.clear()

    def store_verdict(self, client: str, verdict: Verdict) -> None:
        with self.database.transaction():
            self.database.put_verdict(client, verdict)

    def store_status(self, clients: Iterable[Client], stall: str, heartbeat: Heartbeat | None) -> None:
        with self.database.transaction(durable=False):
            self.database.put_clients(clients)
            self.database.put_stall(stall)
            self.database.put_heartbeat(heartbeat)

    def commit_round(
        self, record: RoundRecord, model: Blob, clients: list[Client], schedule: Schedule
    ) -> Progress | None:
        """Returns the new progress, or None if the run was paused, stopped or rolled back meanwhile."""
        with self.database.transaction():
            progress = self.database.progress()
            if progress.stopped or progress.paused or self.database.rollback() is not None:
                return None
            federation = replace(progress.settings.federation, schedule_start=schedule.start)
            settings = replace(progress.settings, federation=federation)
            progress = replace(
                progress,
                settings=settings,
                scheduled_episodes=schedule.episodes,
                lost_share=schedule.lost_share,
            )
            progress = self._put_round(progress, record, model, clients)
        self.models.prune(progress.closed)
        return progress

    def roll_back(self, restored: int) -> None:
        """Brings back a model as a new round, since robots and key holders take each number only once."""
        progress = self.database.progress()
        number, master = progress.closed + 1, self.models.master(restored)
        snapshot = encode(master, progress.settings.federation.download_bits)
        self.models.write(number, master, {}, snapshot)
        model = describe(snapshot)
        record = RoundRecord(round=number, restored=restored, sha256=model.sha256)
        clients = after_rollback(self.database.clients())
        with self.database.transaction():
            progress = self.database.progress()
            federation = progress.settings.federation
            length = "schedule_start" if federation.continuous else "rounds"  # It uses up no round.
            settings = changed(progress.settings, {f"federation.{length}": getattr(federation, length) + 1})
            self._put_round(replace(progress, settings=settings), record, model, clients)
            self.database.put_rollback(None)
        self.spool.clear()
        self.models.prune(number)

    def _put_round(
        self, progress: Progress, record: RoundRecord, model: Blob, clients: list[Client]
    ) -> Progress:
        progress = replace(progress, closed=record.round, model=model, cohort=(), lacks_quorum=False)
        self.database.put_progress(progress)
        self.database.put_round(record)
        self.database.replace_verdicts({})
        self.database.put_clients(clients)
        if progress.settings.federation.continuous:
            self.database.forget_rounds(record.round - _KEPT_RECORDS)
        return progress


class Models:
    """`models/`: the float32 master and its velocity after each round. Older masters are thinned out."""

    def __init__(self, run: Path) -> None:
        self.folder = run / "models"

    def write(self, closed: int, master: Weights, velocity: Weights, snapshot: bytes) -> None:
        """Writes a round's files, which count only once the database says that the round is closed."""
        self.folder.mkdir(exist_ok=True)
        write_tensors(self._path(closed, "safetensors"), master)
        write_tensors(self._path(closed, "velocity"), velocity)
        write_atomically(self._path(closed, "snapshot"), snapshot)

    def master(self, closed: int) -> Weights:
        return read_tensors(self._path(closed, "safetensors"), self._remedy(closed - 1))[0]

    def velocity(self, closed: int) -> Weights:
        return read_tensors(self._path(closed, "velocity"), self._remedy(closed))[0]

    def snapshot(self, progress: Progress) -> bytes:
        """Returns the model as robots get it. A damaged snapshot is made again from its master."""
        path = self._path(progress.closed, "snapshot")
        if path.is_file() and describe(snapshot := path.read_bytes()) == progress.model:
            return snapshot
        snapshot = encode(self.master(progress.closed), progress.settings.federation.download_bits)
        if describe(snapshot) != progress.model:
            raise damaged(path, "it does not match its hash", self._remedy(progress.closed))
        return snapshot

    def prune(self, closed: int) -> None:
        remove_partial_files(self.folder)
        kept = {self._path(number, "safetensors") for number in _checkpoints(closed)}
        for path in set(self.folder.iterdir()) - kept:
            if path.stem.isdecimal() and int(path.stem) <= closed - _KEPT_ROUNDS:
                path.unlink()

    def checkpoints(self, closed: int) -> list[int]:
        """Returns the earlier rounds whose model can be brought back."""
        return sorted(n for n in _checkpoints(closed) - {closed} if self._path(n, "safetensors").is_file())

    def _path(self, closed: int, suffix: str) -> Path:
        return self.folder / f"{closed:06}.{suffix}"

    def _remedy(self, sound_round: int) -> str:
        source = f" --from {self._path(sound_round, 'safetensors')}" if sound_round >= 0 else ""
        return f"restore it, or start a new run with `edgenavi coordinator init NEW{source}`"


def _checkpoints(closed: int) -> set[int]:
    return {number for step, count in _CHECKPOINTS.items() for number in range(0, closed + 1, step)[-count:]}


class Spool:
    """`spool/`: the open round's updates, one file a robot, written as their chunks arrive."""

    def __init__(self, run: Path) -> None:
        self._folder = run / "spool"
        self._folder.mkdir(exist_ok=True)
        self._paths: dict[str, Path] = {}

    def path(self, client: str) -> Path:
        if client not in self._paths:  # Hashed, since two names may differ only in case.
            self._paths[client] = self._folder / hashlib.sha256(client.encode()).hexdigest()[:32]
        return self._paths[client]

    def write(self, client: str, offset: int, data: bytes) -> None:
        _write_at(self.path(client), offset, data)

    def write_inflated(self, client: str, payload: bytes) -> Path:
        """Writes a scratch copy of a compressed update, from which single tensors can be read."""
        path = self.path(client).with_suffix(".inflated")
        _write_at(path, 0, payload)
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

    def read_accepted(self, client: str, update: Blob) -> bytes:
        """Returns an update that has a verdict, so that a mismatch now means damage."""
        if (payload := self.read(client, update)) is None:
            remedy = f"serve the run again, and {client!r} will be asked to send it once more"
            raise damaged(self.path(client), "it does not match its hash", remedy)
        return payload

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


def _write_at(path: Path, offset: int, data: bytes) -> None:
    written = 0
    with _open(path) as descriptor:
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
