"""A key holder's folder: its key, the least protection that it accepts, its robots, and its past sums."""

import secrets
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shared.errors import InputError, StorageError
from shared.mqtt.topics import check_name, quote_name
from shared.privacy.keyholder_file import VERSION, KeyHolderFile, Secret, keyholder_name
from shared.privacy.seals import keyholder_key, robot_key
from shared.privacy.terms import Protection, Terms
from shared.storage import lock_folder, remove_partial_files, write_atomically
from shared.stored_files import damaged, read_versioned

_SECRET_FILE = "secret.json"
_SUMS_VERSION = 1
_SUMS_FILE = "sums.json"
_REMEDY = "it may have forgotten sums that it gave, so replace it with a new key holder"


class _Secret(Struct):
    version: int
    private_key: Secret
    floor: Protection


class _Admitted(Struct):
    version: int
    robots: dict[str, bytes]  # the key that checks each one's signatures


class KeyHolderFolder:
    def __init__(self, path: Path) -> None:
        if not is_keyholder(path):
            raise InputError(f"{path}: is not a key holder; `edgenavi keyholder init` makes one")
        secret = read_versioned(path / _SECRET_FILE, _Secret, VERSION, "replace it with a new key holder")
        self.path, self.public_file, self.private_key = path, path / "keyholder.json", secret.private_key
        self.public = _public(secret)
        self.name = keyholder_name(self.public.key)
        self._admitted = path / "admitted.json"

    def admitted(self) -> dict[str, bytes]:
        if not self._admitted.exists():
            return {}
        return read_versioned(self._admitted, _Admitted, VERSION, "delete it, and admit them again").robots

    def admit(self, name: str) -> Path:
        """Writes the robot's secret file, replacing any of that name. It is safe while serving."""
        file, signing_key = self.robot_file(check_name(name)), secrets.token_bytes(32)
        with lock_folder(file.parent):
            robots = self.admitted() | {name: robot_key(signing_key)}
            _write(file, replace(self.public, signing_key=signing_key))
            _write(self._admitted, _Admitted(VERSION, robots))
        return file

    def robot_file(self, name: str) -> Path:
        return self.path / "robots" / f"{quote_name(name)}.json"


def is_keyholder(path: Path) -> bool:
    return (path / _SECRET_FILE).exists()


def create_keyholder(path: Path, floor: Protection) -> KeyHolderFolder:
    with lock_folder(path):
        if is_keyholder(path):
            raise InputError(f"{path}: holds a key holder already; serve it, or choose another folder")
        secret = _Secret(VERSION, secrets.token_bytes(32), floor)
        _commit_sums(path, {}, "", b"")
        _write(path / "keyholder.json", _public(secret), mode=0o666)
        _write(path / _SECRET_FILE, secret)  # It comes last, so that an interrupted command can be repeated.
    return KeyHolderFolder(path)


def _public(secret: _Secret) -> KeyHolderFile:
    return KeyHolderFile(version=VERSION, key=keyholder_key(secret.private_key), floor=secret.floor)


def _write(path: Path, record: Struct, mode: int = 0o600) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)), b"\n", mode=mode)


class _Sums(Struct, frozen=True):
    version: int
    rounds: dict[str, int]  # by run: the latest that had its sum
    request_sha256: str  # of the last sum
    response: str  # the name of its file
    response_ctime_ns: int


class SumHistory:
    """The rounds that have had their sum. A second sum over other robots would reveal the difference.

    A history from a backup has forgotten the latest sums. So the record includes the ctime of the file with
    its last response, which no copy can keep, and a folder in which the two disagree is not served.

    Only the process that holds the folder's lock may use it.
    """

    def __init__(self, folder: Path, *, was_moved: bool = False) -> None:
        self._folder = folder
        remove_partial_files(folder)
        try:
            self._record = record = read_versioned(folder / _SUMS_FILE, _Sums, _SUMS_VERSION, _REMEDY)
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
        self._record = _commit_sums(folder, record.rounds, record.request_sha256, self._last_response())

    def is_spent(self, terms: Terms) -> bool:
        return terms.round <= self._record.rounds.get(terms.run, -1)

    def response_to(self, request_sha256: str) -> bytes | None:
        """Returns the stored response if this is the last request again. New noise could be averaged away."""
        return self._last_response() if request_sha256 == self._record.request_sha256 else None

    def spend(self, terms: Terms, request_sha256: str, response: bytes) -> None:
        rounds = self._record.rounds | {terms.run: terms.round}
        self._record = _commit_sums(self._folder, rounds, request_sha256, response)

    def _last_response(self) -> bytes:
        return (self._folder / self._record.response).read_bytes()


def _commit_sums(folder: Path, rounds: dict[str, int], request_sha256: str, response: bytes) -> _Sums:
    path = folder / f"{secrets.token_hex(8)}.response"
    write_atomically(path, response, mode=0o600)
    record = _Sums(_SUMS_VERSION, rounds, request_sha256, path.name, path.stat().st_ctime_ns)
    write_atomically(folder / _SUMS_FILE, msgspec.json.encode(record), mode=0o600)
    for earlier in set(folder.glob("*.response")) - {path}:
        earlier.unlink()
    return record
