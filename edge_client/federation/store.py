"""A robot's state folder. A turn is committed by replacing one file."""

import logging
import os
import shutil
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from edge_client.federation.privacy.safeguards import Safeguards
from edge_client.turn import PersonalState
from shared.errors import InputError
from shared.migrations import migrate_state
from shared.protocol.messages import RunId, Seal
from shared.restores import changing
from shared.settings.choices import as_record
from shared.settings.schema import Settings
from shared.storage import cannot_write, remove_partial_files, write_atomically
from shared.tensor_files import Tensors, damaged, read_tensors, write_tensors
from shared.versioned import read_versioned
from shared.weights import Weights

STATE_FILE = "state.safetensors"
PREVIOUS_FILE = "previous.safetensors"
PINS_FILE = "pins.json"
_STATE_VERSION, _PINS_VERSION = 2, 1
_LOG_BYTES = 250_000  # some 400 turns

_log = logging.getLogger(__name__)


class TurnRecord(Struct, frozen=True, kw_only=True):
    """The latest turn that was committed."""

    run: RunId
    client: str
    settings: Settings
    round: int
    model_sha256: str  # of the G that it started from
    episodes: int
    layers: tuple[str, ...]  # in its upload
    last: bool = False
    seals: tuple[Seal, ...] = ()  # of its masks' seeds, in a secure run

    @property
    def is_last(self) -> bool:
        return self.last


@dataclass(frozen=True)
class Stored:
    record: TurnRecord
    private: PersonalState
    payload: bytes = b""  # the upload, as it is sent and sent again
    residual_if_included: Weights = field(default_factory=dict)
    residual_otherwise: Weights = field(default_factory=dict)


class ClientState(NamedTuple):
    settings: Settings
    round: int
    private: PersonalState
    name: str
    is_final: bool  # the turn was the one after the run's last round
    model_sha256: str  # of the G that the turn started from
    run: str


class _Header(Struct):
    record: TurnRecord
    mixing: dict[str, float]
    personal: tuple[str, ...]
    turns: int
    scans: tuple[str, ...] = ()
    terms_version: int = 2  # of what the record's seals sign; `shared.migrations` voids seals without it


class _Pins(Struct):
    version: int
    pinned: list[str]


def is_client(state: Path) -> bool:
    return (state / STATE_FILE).exists()


def read_client(state: Path) -> ClientState:
    """The robot's own model after its latest turn. It may be read while the robot is running."""
    if not is_client(state):
        raise InputError(f"{state}: holds no robot's state; it appears after a robot's first turn")
    stored = _read(state / STATE_FILE)
    record = stored.record
    return ClientState(
        record.settings,
        record.round,
        stored.private,
        record.client,
        record.is_last,
        record.model_sha256,
        record.run,
    )


class ClientStore:
    """For the holder of the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / STATE_FILE
        remove_partial_files(folder)
        self.safeguards = Safeguards(folder)
        self.latest = _read(self._file).record if self._file.exists() else None

    def add_pins(self, pinned: Collection[str]) -> frozenset[str]:
        """Every layer ever pinned here, so that a forgotten flag sends nothing."""
        path = self._folder / PINS_FILE
        remedy = "delete it, and give every --pin again"
        before = read_versioned(path, _Pins, _PINS_VERSION, remedy).pinned if path.exists() else []
        pins = frozenset([*before, *pinned])
        if pins != set(before):
            with changing(self._folder, PINS_FILE):
                write_atomically(path, msgspec.json.encode(_Pins(_PINS_VERSION, sorted(pins))))
        return pins

    def load(self, run: str) -> Stored | None:
        """What the robot has of this run; None for a newcomer."""
        if self.latest and self.latest.run == run:
            return _read(self._file)
        earlier = self._earlier(run)
        return _read(earlier) if earlier.exists() else None

    def commit(self, stored: Stored) -> None:
        if self.latest and self.latest.run != stored.record.run:
            aside = self._earlier(self.latest.run)
            _log.warning("the run was replaced; the state of the one before is kept in %s", aside.parent)
            self._keep_as(aside)
        if self.latest:
            self._keep_as(self._folder / PREVIOUS_FILE)
        private = stored.private
        groups = {
            "weights": private.weights,
            "fusion": private.fusion,
            "moments": private.moments,
            "residual_if_included": stored.residual_if_included,
            "residual_otherwise": stored.residual_otherwise,
        }
        tensors: Tensors = {"upload": np.frombuffer(stored.payload, np.uint8)}
        tensors |= {f"{group}/{name}": t for group, weights in groups.items() for name, t in weights.items()}
        mixing = {layer: float(share) for layer, share in private.mixing.items()}
        header = _Header(stored.record, mixing, private.personal, private.turns, private.scans)
        text = msgspec.json.encode(msgspec.to_builtins(header) | {"record": as_record(stored.record)})
        write_tensors(self._file, tensors, text.decode(), version=_STATE_VERSION, mode=0o600)
        self.latest = stored.record

    def log_sent(self, **entry: object) -> None:
        """Append a line to the log of what left the robot."""
        path = self._folder / "sent.jsonl"
        line = msgspec.json.encode({"time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), **entry})
        is_endless = self.latest is not None and self.latest.settings.federation.continuous
        try:
            with path.open("ab") as log:
                log.write(msgspec.json.format(line, indent=0) + b"\n")
                is_full = log.tell() > _LOG_BYTES
            if is_endless and is_full:
                path.replace(self._folder / "sent.1.jsonl")
                path.touch()
        except OSError as error:
            raise cannot_write(path, error) from None

    def _earlier(self, run: str) -> Path:
        return self._folder / "earlier" / run / STATE_FILE

    def _keep_as(self, path: Path) -> None:
        draft = self._folder / ".kept.partial"
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(self._file, draft)
            except OSError:  # Some file systems, such as FAT on a memory card, have no links.
                shutil.copy(self._file, draft)
            draft.replace(path)
            draft.unlink(missing_ok=True)  # Renaming leaves it if both names were one file already.
        except OSError as error:
            raise cannot_write(path, error) from None


def _read(path: Path) -> Stored:
    previous = path.with_name(PREVIOUS_FILE)
    remedy = (
        f"to go on from the turn before, rename {previous} to {path.name}"
        if previous.exists()
        else "restore it, or delete it to start as a newcomer"
    )
    tensors, text = read_tensors(path, remedy, _STATE_VERSION)
    try:
        header = msgspec.json.decode(migrate_state(text), type=_Header)
    except msgspec.DecodeError as error:
        raise damaged(path, str(error), remedy) from None

    def group(prefix: str) -> Weights:
        return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

    groups = group("weights/"), group("fusion/"), group("moments/")
    private = PersonalState(*groups, header.mixing, header.personal, header.turns, header.scans)
    residuals = group("residual_if_included/"), group("residual_otherwise/")
    return Stored(header.record, private, tensors["upload"].tobytes(), *residuals)
