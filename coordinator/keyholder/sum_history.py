"""Records which rounds have had their sum. A second sum over other robots would reveal the difference.

A history from a backup has forgotten the latest sums. So the record includes the ctime of the file with
its last response, which no copy can keep, and a folder in which the two disagree is not served.
"""

import secrets
from pathlib import Path

import msgspec
from msgspec import Struct

from shared.errors import StorageError
from shared.privacy.terms import Terms
from shared.storage import remove_partial_files, write_atomically
from shared.stored_files import damaged, read_versioned

_VERSION = 1
_FILE = "sums.json"
_REMEDY = "it may have forgotten sums that it gave, so replace it with a new key holder"


class _Record(Struct, frozen=True):
    version: int
    rounds: dict[str, int]  # by run: the latest that had its sum
    request_sha256: str  # of the last sum
    response: str  # the name of its file
    response_ctime_ns: int


class SumHistory:
    """A key holder's past sums. Only the process that holds the folder's lock may use it."""

    def __init__(self, folder: Path, *, was_moved: bool = False) -> None:
        self._folder = folder
        remove_partial_files(folder)
        try:
            self._record = record = read_versioned(folder / _FILE, _Record, _VERSION, _REMEDY)
            created = (folder / record.response).stat().st_ctime_ns
        except FileNotFoundError as error:
            raise damaged(Path(error.filename), "it is missing", _REMEDY) from None
        if created == record.response_ctime_ns:
            return
        if not was_moved:
            raise StorageError(
                f"{folder}: was copied or restored from a backup; {_REMEDY}. If it was only moved or given "
                "another owner, and no other copy was or will be served, serve it once with --moved"
            )
        self._record = _commit(folder, record.rounds, record.request_sha256, self._last_response())

    @staticmethod
    def create(folder: Path) -> None:
        _commit(folder, {}, "", b"")

    def is_spent(self, terms: Terms) -> bool:
        return terms.round <= self._record.rounds.get(terms.run, -1)

    def response_to(self, request_sha256: str) -> bytes | None:
        """Returns the stored response if this is the last request again. New noise could be averaged away."""
        return self._last_response() if request_sha256 == self._record.request_sha256 else None

    def spend(self, terms: Terms, request_sha256: str, response: bytes) -> None:
        rounds = self._record.rounds | {terms.run: terms.round}
        self._record = _commit(self._folder, rounds, request_sha256, response)

    def _last_response(self) -> bytes:
        return (self._folder / self._record.response).read_bytes()


def _commit(folder: Path, rounds: dict[str, int], request_sha256: str, response: bytes) -> _Record:
    path = folder / f"{secrets.token_hex(8)}.response"
    write_atomically(path, response, mode=0o600)
    record = _Record(_VERSION, rounds, request_sha256, path.name, path.stat().st_ctime_ns)
    write_atomically(folder / _FILE, msgspec.json.encode(record), mode=0o600)
    for earlier in set(folder.glob("*.response")) - {path}:
        earlier.unlink()
    return record
