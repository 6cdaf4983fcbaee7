"""A robot's state folder: its latest turn, which is committed by replacing one file, and its safeguards."""

import logging
import os
import shutil
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge_client.runtime.snapshots import SiteSnapshot
from edge_client.turn import PersonalState
from shared.errors import InputError
from shared.migrations import RENAMED_TENSORS, RETIRED_LAYERS, migrate_rho, migrate_state
from shared.privacy.accounting import epsilon_of, gives_privacy, require_accounting, rho_of_turn
from shared.privacy.keyholder_file import KeyHolderFile, keyholder_name
from shared.privacy.seals import robot_key
from shared.privacy.terms import Protection
from shared.protocol.messages import Invite, RunId, Seal
from shared.restores import accept_folder, changing, check_folder
from shared.settings.choices import as_record
from shared.settings.schema import Settings
from shared.storage import cannot_write, remove_partial_files, write_atomically
from shared.stored_files import Tensors, damaged, read_tensors, read_versioned, write_tensors
from shared.weights import Weights

STATE_FILE = "state.safetensors"
PREVIOUS_FILE = "previous.safetensors"
PINS_FILE = "pins.json"
PRIVACY_FILE = "privacy.json"
_GUARDED = (PINS_FILE, PRIVACY_FILE)
_STATE_VERSION, _PINS_VERSION, _PRIVACY_VERSION = 3, 1, 1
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
    site_folder: str = ""
    terms_version: int = 2  # of what the record's seals sign; `shared.migrations` voids seals without it


class _Pins(Struct):
    version: int
    pinned: list[str]


def is_client(state: Path) -> bool:
    return (state / STATE_FILE).exists()


def read_client(state: Path) -> ClientState:
    """Returns the robot's own model after its latest turn. It may be read while the robot is running."""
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
    """Reads and writes a state folder, for the process that holds its lock."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / STATE_FILE
        remove_partial_files(folder)
        self.safeguards = Safeguards(folder)
        self.latest = _read(self._file).record if self._file.exists() else None

    def add_pins(self, pinned: Collection[str]) -> frozenset[str]:
        """Stores more pins, and returns all that were ever given, so that a forgotten flag sends nothing."""
        path = self._folder / PINS_FILE
        remedy = "delete it, and give every --pin again"
        before = read_versioned(path, _Pins, _PINS_VERSION, remedy).pinned if path.exists() else []
        pins = frozenset([*before, *pinned])
        if pins != set(before):
            with changing(self._folder, PINS_FILE):
                write_atomically(path, msgspec.json.encode(_Pins(_PINS_VERSION, sorted(pins))))
        return pins - RETIRED_LAYERS

    def load(self, run: str) -> Stored | None:
        """Returns what the robot has of this run, or None for a newcomer."""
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
        private, site = stored.private, stored.private.site
        groups = {
            "weights": private.weights,
            "fusion": private.fusion,
            "moments": private.moments,
            "residual_if_included": stored.residual_if_included,
            "residual_otherwise": stored.residual_otherwise,
        }
        blobs = {"upload": stored.payload, "site/text": site.text, "site/features": site.features}
        tensors: Tensors = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        tensors |= {f"{group}/{name}": t for group, weights in groups.items() for name, t in weights.items()}
        mixing = {layer: float(share) for layer, share in private.mixing.items()}
        header = _Header(
            stored.record, mixing, private.personal, private.turns, private.scans, str(site.folder or "")
        )
        text = msgspec.json.encode(msgspec.to_builtins(header) | {"record": as_record(stored.record)})
        write_tensors(self._file, tensors, text.decode(), version=_STATE_VERSION, mode=0o600)
        self.latest = stored.record

    def log_sent(self, **entry: object) -> None:
        """Appends a line to the log of what left the robot."""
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
    stored, text = read_tensors(path, remedy, _STATE_VERSION)
    tensors = {RENAMED_TENSORS.get(name, name): tensor for name, tensor in stored.items()}
    try:
        header = msgspec.json.decode(migrate_state(text), type=_Header)
    except msgspec.DecodeError as error:
        raise damaged(path, str(error), remedy) from None

    def group(prefix: str) -> Weights:
        return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

    groups = group("weights/"), group("fusion/"), group("moments/")
    held = {name: tensor.tobytes() for name, tensor in group("site/").items()}
    folder = Path(header.site_folder) if header.site_folder else None
    site = SiteSnapshot(held.get("text", b""), held.get("features", b""), folder)
    private = PersonalState(*groups, header.mixing, header.personal, header.turns, header.scans, site)
    residuals = group("residual_if_included/"), group("residual_otherwise/")
    return Stored(header.record, private, tensors["upload"].tobytes(), *residuals)


def open_guarded_store(folder: Path, pinned: Collection[str]) -> ClientStore:
    """Opens a state folder, and warns if it may have been restored from a backup.

    The caller holds the folder's lock, and is about to add the pins in `pinned`.
    """
    finding = check_folder(folder, (STATE_FILE, *_GUARDED))
    store = ClientStore(folder)
    pins = store.add_pins(()).union(pinned)
    if happened := finding.describe():
        _log.warning("%s %s. %s", folder, happened, _describe_protections(store, pins))
    accept_folder(folder, _GUARDED)
    return store


def warn_if_behind(store: ClientStore, pins: Collection[str], invite: Invite) -> None:
    """Warns if the coordinator has included a later update than any that the store holds.

    A turn is stored before it is offered, so this detects even a restored snapshot of the file system.
    """
    record = store.latest
    if invite.included and not (record and record.run == invite.run):
        record = stored.record if (stored := store.load(invite.run)) else None
    if invite.included > (record.round if record else 0):
        _log.warning(
            "round %d included an update from this robot that its state folder has no record of, "
            "so the folder was restored or replaced. %s",
            invite.included,
            _describe_protections(store, pins),
        )


def _describe_protections(store: ClientStore, pins: Collection[str]) -> str:
    return (
        f"Pinned now: {', '.join(sorted(pins)) or 'nothing'}. {store.safeguards.describe()}. "
        "If a later --pin, --keyholder or --epsilon is missing, stop and give it again"
    )


class _Privacy(Struct, frozen=True):
    version: int
    admissions: tuple[KeyHolderFile, ...] = ()
    epsilon: float | None = None  # the budget
    rho: float = 0.0  # spent in all runs
    charged_sha256: str = ""  # the latest update that was charged, which costs nothing to send again


class Safeguards:
    """`privacy.json`: the key holders and the budget that a robot insists on, and what it has spent."""

    def __init__(self, folder: Path) -> None:
        self._path, self._record = folder / PRIVACY_FILE, _Privacy(_PRIVACY_VERSION)
        if self._path.exists():
            remedy = "deleting it forgets the budget spent; then give --keyholder and --epsilon again"
            stored = read_versioned(self._path, _Privacy, _PRIVACY_VERSION, remedy)
            self._record = replace(stored, rho=migrate_rho(stored.rho))

    def adopt(self, admissions: Sequence[KeyHolderFile], epsilon: float | None) -> None:
        """Stores the key holders and the budget, each only if it is given. The privacy spent stays spent."""
        record = self._record
        if admissions:
            if dropped := {each.key for each in record.admissions} - {each.key for each in admissions}:
                _log.warning("no longer insisting on %s", ", ".join(map(keyholder_name, sorted(dropped))))
            record = replace(record, admissions=tuple(admissions))
        if epsilon is not None:
            if not 0 < epsilon <= 1e6:
                raise InputError(f"--epsilon must be above 0 and at most 1e6, not {epsilon}")
            if not record.admissions:
                raise InputError("--epsilon needs --keyholder, since key holders add the noise")
            record = replace(record, epsilon=epsilon)
        if record.epsilon is not None:
            require_accounting()
        self._store(record)

    def objection(self, settings: Settings) -> str:
        """Returns why this robot refuses a run with these settings, or an empty string if it accepts."""
        ours, theirs = {each.key for each in self._record.admissions}, set(settings.privacy.keyholders)
        if ours and not theirs:
            return f"the run wants unmasked updates, and {self._path} says that this robot sends none"
        if left_out := ours - theirs:
            return f"the run leaves out {keyholder_name(min(left_out))}, which this robot insists on"
        if unknown := theirs - ours:
            return f"the run needs --keyholder, with this robot's file from {keyholder_name(min(unknown))}"
        if settings.privacy.noise and not theirs:
            return "the run promises noise, but has no key holder to add it"
        for admission in self._record.admissions:
            if shortfall := Protection.of(settings).shortfall(admission.floor):
                return f"the run protects less than {keyholder_name(admission.key)} demands: {shortfall}"
        if self._record.epsilon is not None and not gives_privacy(settings.privacy.noise):
            return "this robot has a privacy budget, and the run has no differential privacy"
        return ""

    def admissions_for(self, settings: Settings) -> list[KeyHolderFile]:
        by_key = {each.key: each for each in self._record.admissions}
        return [by_key[key] for key in settings.privacy.keyholders]

    def has_signed(self, seals: Sequence[Seal]) -> bool:
        """Returns whether the seals bear the robot's current keys, which change if it is admitted anew."""
        keys = {robot_key(each.signing_key) for each in self._record.admissions if each.signing_key}
        return {seal.robot for seal in seals} == keys

    def can_afford(self, settings: Settings) -> bool:
        budget, rho = self._record.epsilon, self._record.rho + rho_of_turn(settings.privacy.noise)
        return budget is None or epsilon_of(rho) <= budget

    def charge(self, settings: Settings, update_sha256: str) -> bool:
        """Charges an update to the budget, and returns whether it may be sent.

        The charge comes before the sending, since the robot cannot know whether the update will be summed.
        """
        if update_sha256 == self._record.charged_sha256:
            return True
        if not self.can_afford(settings):
            return False
        if gives_privacy(settings.privacy.noise):
            rho = self._record.rho + rho_of_turn(settings.privacy.noise)
            self._store(replace(self._record, rho=rho, charged_sha256=update_sha256))
        return True

    def epsilon_spent(self) -> float | None:
        return epsilon_of(self._record.rho) if self._record.rho else None

    def describe(self) -> str:
        record = self._record
        if not record.admissions:
            return "The robot insists on no key holder"
        names = ", ".join(keyholder_name(each.key) for each in record.admissions)
        budget = "no budget" if record.epsilon is None else f"a budget of {record.epsilon:g}"
        spent = f"Epsilon {self.epsilon_spent() or 0:.2f} counts as spent, with {budget}"
        return f"The robot insists on {names}. {spent}; lower --epsilon if more was spent"

    def _store(self, record: _Privacy) -> None:
        if record != self._record:
            with changing(self._path.parent, PRIVACY_FILE):
                write_atomically(self._path, msgspec.json.encode(record), mode=0o600)
            self._record = record
