"""The jobs of a site with their history, in `jobs.sqlite`. Each write is on disk before it returns."""

import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edge_client.runtime.answers import Plan
from edge_client.vehicles.progress import Progress
from shared.errors import StorageError
from shared.storage import lock_folder
from shared.stored_files import check_version, damaged

FILE_NAME = "jobs.sqlite"
VERSION = 1

# Each row holds one record as JSON, so that a later release can add fields.
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE jobs (id INTEGER PRIMARY KEY, key TEXT UNIQUE, is_open INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX open_jobs ON jobs (is_open, id);
CREATE TABLE heartbeat (id INTEGER PRIMARY KEY, at REAL NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_REMEDY = "restore it, or move its folder away to start with no jobs"
# These errors are told apart by their text, since Python 3.10 does not give SQLite's error codes.
_IS_DAMAGE = re.compile("malformed|not a database|no such table")

JobState = Literal["unconfirmed", "queued", "driving", "waiting", "arrived", "cancelled", "failed"]


class Event(Struct, frozen=True):
    at: float  # seconds since 1970
    text: str


class JobRequest(Struct, frozen=True):
    instruction: str
    vehicle: str | None = None  # None for the nearest free one
    key: str | None = None
    wait: bool = False  # for a person, at each stop before the goal
    stops: tuple[str, ...] | None = None  # those that someone has seen and confirmed


class JobRecord(Struct, frozen=True):
    id: int
    site: str
    request: JobRequest
    created: float
    state: JobState
    plan: Plan
    is_confirmed: bool = False  # Its stops stay as they are, wherever the vehicle starts.
    reading: int | None = None  # the one that was confirmed, if that was done by its number
    reason: str = ""  # until a vehicle has taken it; then `progress` has the reason
    vehicle: str | None = None  # the one that has taken it
    failed_vehicles: tuple[str, ...] = ()  # those that took it and could not begin it
    progress: Progress | None = None
    events: tuple[Event, ...] = ()
    ended: float | None = None

    @property
    def is_open(self) -> bool:
        return not self.progress.is_over if self.progress else self.ended is None


class JobStore:
    """Threads may share one."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path, self._connection, self._lock = path, connection, threading.Lock()

    def add(self, record: JobRecord) -> JobRecord:
        """Stores a new job, and returns it with its id. Only one thread at a time may add."""
        ((last,),) = self._execute("SELECT coalesce(max(id), 0) FROM jobs")
        self.put(record := replace(record, id=last + 1))
        return record

    def put(self, record: JobRecord) -> None:
        row = record.id, record.request.key, record.is_open, msgspec.json.encode(record).decode()
        self._execute("INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, ?)", *row)

    def get(self, job_id: int) -> JobRecord | None:
        return next(iter(self._select("id = ?", job_id)), None)

    def with_key(self, key: str) -> JobRecord | None:
        return next(iter(self._select("key = ?", key)), None)

    def open_jobs(self) -> list[JobRecord]:
        return self._select("is_open = 1 ORDER BY id")

    def history(self, limit: int, before: int) -> list[JobRecord]:
        """Returns the newest jobs that are over, and whose ids are below `before`."""
        return self._select("is_open = 0 AND id < ? ORDER BY id DESC LIMIT ?", before, limit)

    def heartbeat(self) -> float | None:
        """Returns the last time at which a process was known to be running these jobs."""
        return next((at for (at,) in self._execute("SELECT at FROM heartbeat")), None)

    def put_heartbeat(self, at: float) -> None:
        self._execute("INSERT OR REPLACE INTO heartbeat VALUES (0, ?)", at)

    def _select(self, condition: str, *values: object) -> list[JobRecord]:
        rows = self._execute(f"SELECT record FROM jobs WHERE {condition}", *values)
        try:
            return [msgspec.json.decode(text, type=JobRecord) for (text,) in rows]
        except msgspec.DecodeError as error:
            raise damaged(self.path, f"a job's record: {error}", _REMEDY) from None

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._lock, _explained(self.path):
            return self._connection.execute(statement, values).fetchall()


@contextmanager
def open_jobs(folder: Path) -> Iterator[JobStore]:
    """Opens or creates the folder's jobs, and holds them against other processes."""
    path = folder / FILE_NAME
    with lock_folder(folder, wait_seconds=2):
        with _explained(path):
            connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        with closing(connection):
            with _explained(path):
                check_version(
                    path, version := connection.execute("PRAGMA user_version").fetchone()[0], VERSION
                )
                connection.execute("PRAGMA synchronous = FULL")
                if not version:
                    connection.executescript(_SCHEMA)
            yield JobStore(path, connection)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if _IS_DAMAGE.search(str(error)):
            raise damaged(path, str(error), _REMEDY) from None
        raise StorageError(f"{path}: cannot be used: {error}; what was stored before is kept") from None
