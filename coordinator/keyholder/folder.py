"""A key holder's folder: its key, the least protection that it accepts, and the robots it has admitted."""

import secrets
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from coordinator.keyholder.sum_history import SumHistory
from shared.errors import InputError
from shared.mqtt.topics import check_name, quote_name
from shared.privacy.keyholder_file import VERSION, KeyHolderFile, Secret, keyholder_name
from shared.privacy.seals import keyholder_key, robot_key
from shared.privacy.terms import Protection
from shared.storage import lock_folder, write_atomically
from shared.stored_files import read_versioned

_SECRET_FILE = "secret.json"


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
        SumHistory.create(path)
        _write(path / "keyholder.json", _public(secret), mode=0o666)
        _write(
            path / _SECRET_FILE, secret
        )  # This comes last, so that an interrupted command can be repeated.
    return KeyHolderFolder(path)


def _public(secret: _Secret) -> KeyHolderFile:
    return KeyHolderFile(version=VERSION, key=keyholder_key(secret.private_key), floor=secret.floor)


def _write(path: Path, record: Struct, mode: int = 0o600) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(record)), b"\n", mode=mode)
