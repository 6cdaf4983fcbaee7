"""The database `run.sqlite`, to which a run is committed. Commands may use it while the run is served."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec

from coordinator.records import Client, Heartbeat, Progress, RoundRecord, Verdict
from shared.errors import InputError, StorageError
from shared.migrations import migrate_record
from shared.settings.choices import as_record
from shared.stored_files import check_version, damaged

FILE_NAME = "run.sqlite"
VERSION = 2

# Each row holds one record as JSON, so that a later release can add fields.
_SCHEMA = """
CREATE TABLE run (key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE verdicts (key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE clients (key TEXT PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE rounds (key INTEGER PRIMARY KEY, record TEXT NOT NULL);
PRAGMA journal_mode = WAL;
"""
_REMEDY = "restore it, or start a new run from the newest model in models/ with `coordinator init --from`"

# A coordinator reads the run's progress four times a second, and it seldom changes.
_migrated = lru_cache(maxsize=1)(migrate_record)
# These errors are told apart by their text, since Python 3.10 does not give SQLite's error codes.
_IS_NO_DAMAGE = re.compile(
    "is locked|locking protocol|disk is full|I/O error|unable to open|readonly|permission"
)

Record = TypeVar("Record")


class Database:
    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self._path, self._connection = path, connection

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """Opens a transaction. One that is not durable may be lost in a power cut, but is never half done."""
        self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Opens a transaction in which several reads see the same state."""
        self._connection.execute("BEGIN")
        with self._connection:
            yield

    def check(self) -> None:
        if (finding := self._connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(self._path, " ".join(finding.split()), _REMEDY)

    def progress(self) -> Progress:
        for _, progress in self._read("run", Progress, "WHERE key = 'progress'", _migrated):
            return progress
        raise damaged(self._path, "it holds no run", _REMEDY)

    def put_progress(self, progress: Progress) -> None:
        self._write("run", [("progress", as_record(progress))])

    def heartbeat(self) -> Heartbeat | None:
        """Returns the latest heartbeat, or None if no coordinator has left one or the last one has ended."""
        return self._value("heartbeat", Heartbeat)

    def put_heartbeat(self, heartbeat: Heartbeat | None) -> None:
        self._write("run", [("heartbeat", heartbeat)])

    def rollback(self) -> int | None:
        """Returns the round whose model the operator has asked to restore, while that is pending."""
        return self._value("rollback", int)

    def put_rollback(self, number: int | None) -> None:
        self._write("run", [("rollback", number)])

    def stall(self) -> str:
        """Returns why the key holders give no sum, or an empty string if they do."""
        return self._value("stall", str) or ""

    def put_stall(self, reason: str) -> None:
        self._write("run", [("stall", reason)])

    def verdicts(self) -> dict[str, Verdict]:
        return dict(self._read("verdicts", Verdict))

    def put_verdict(self, client: str, verdict: Verdict) -> None:
        self._write("verdicts", [(client, verdict)])

    def replace_verdicts(self, verdicts: Mapping[str, Verdict]) -> None:
        self._connection.execute("DELETE FROM verdicts")
        self._write("verdicts", verdicts.items())

    def clients(self) -> list[Client]:
        return [client for _, client in self._read("clients", Client, "ORDER BY key")]

    def put_clients(self, clients: Iterable[Client]) -> None:
        self._write("clients", [(client.name, client) for client in clients])

    def rounds(self, latest: int = -1) -> list[RoundRecord]:
        """Returns all closed rounds, or only the `latest` ones, with the oldest first."""
        newest_first = self._read("rounds", RoundRecord, f"ORDER BY key DESC LIMIT {latest}")
        return [record for _, record in reversed(newest_first)]

    def bytes_in_rounds(self) -> tuple[int, int]:
        """Returns the bytes uploaded and downloaded in all closed rounds."""
        return self._bytes_until(self.progress().closed)

    def forget_rounds(self, until: int) -> None:
        self._write("run", [("forgotten_bytes", self._bytes_until(until))])
        self._connection.execute("DELETE FROM rounds WHERE key <= ?", [until])

    def put_round(self, record: RoundRecord) -> None:
        self._write("rounds", [(record.round, record)])

    def _bytes_until(self, last: int) -> tuple[int, int]:
        sums = "total(json_extract(record, '$.bytes_up')), total(json_extract(record, '$.bytes_down'))"
        up, down = self._connection.execute(f"SELECT {sums} FROM rounds WHERE key <= ?", [last]).fetchone()
        earlier_up, earlier_down = self._value("forgotten_bytes", tuple[int, int]) or (0, 0)
        return earlier_up + int(up), earlier_down + int(down)

    def _value(self, key: str, kind: type[Record]) -> Record | None:
        rows = self._read("run", kind, f"WHERE key = '{key}' AND record != 'null'")
        return rows[0][1] if rows else None

    def _read(
        self, table: str, kind: type[Record], clause: str = "", migrate: Callable[[str], str | bytes] = str
    ) -> list[tuple[str, Record]]:
        rows = self._connection.execute(f"SELECT key, record FROM {table} {clause}")
        try:
            return [(key, msgspec.json.decode(migrate(record), type=kind)) for key, record in rows]
        except (msgspec.DecodeError, TypeError) as error:
            raise damaged(self._path, f"a record of {table}: {error}", _REMEDY) from None

    def _write(self, table: str, records: Iterable[tuple[str | int, object]]) -> None:
        rows = [(key, msgspec.json.encode(record).decode()) for key, record in records]
        self._connection.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", rows)


@contextmanager
def open_database(folder: Path) -> Iterator[Database]:
    path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"{folder}: is not a run; `edgenavi coordinator init` makes one")
    with _connect(path) as connection:
        check_version(path, connection.execute("PRAGMA user_version").fetchone()[0], VERSION)
        yield Database(path, connection)


def create_database(folder: Path, progress: Progress) -> None:
    """Creates the database atomically, so that every folder with a database is a whole run."""
    draft = folder / f".{FILE_NAME}.partial"
    for leftover in folder.glob(f"{draft.name}*"):
        leftover.unlink()
    with _connect(draft) as connection:
        connection.executescript(f"{_SCHEMA} PRAGMA user_version = {VERSION};")
        database = Database(draft, connection)
        with database.transaction():
            database.put_progress(progress)
    draft.replace(folder / FILE_NAME)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    # SQLite cannot read a database at rest in a folder where it may not create its log, unless told so.
    is_frozen = not os.access(path.parent, os.W_OK) and not path.with_name(f"{path.name}-wal").exists()
    uri = f"{path.absolute().as_uri()}?immutable={int(is_frozen)}"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=60, isolation_level=None)) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        if not _IS_NO_DAMAGE.search(str(error)):
            raise damaged(path, str(error), _REMEDY) from None
        raise StorageError(f"{path}: cannot be used: {error}; what was stored before is kept") from None
