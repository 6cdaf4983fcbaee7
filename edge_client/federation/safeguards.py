"""Keeps `privacy.json`: the key holders and the budget that a robot insists on in every run."""

import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from shared.errors import InputError
from shared.privacy.accounting import epsilon_of, require_accounting, rho_of_turn
from shared.privacy.keyholder_file import KeyHolderFile, keyholder_name
from shared.privacy.seals import robot_key
from shared.privacy.terms import Protection
from shared.protocol.messages import Seal
from shared.restores import changing
from shared.settings.schema import Settings
from shared.storage import write_atomically
from shared.stored_files import read_versioned

PRIVACY_FILE = "privacy.json"
_VERSION = 1

_log = logging.getLogger(__name__)


class _Record(Struct, frozen=True):
    version: int
    admissions: tuple[KeyHolderFile, ...] = ()
    epsilon: float | None = None  # the budget
    rho: float = 0.0  # spent in all runs
    charged_sha256: str = ""  # the latest update that was charged, which costs nothing to send again


class Safeguards:
    """A robot's key holders, privacy budget and spending. The caller must hold the state folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._path, self._record = folder / PRIVACY_FILE, _Record(_VERSION)
        if self._path.exists():
            remedy = "deleting it forgets the budget spent; then give --keyholder and --epsilon again"
            self._record = read_versioned(self._path, _Record, _VERSION, remedy)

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
        if self._record.epsilon is not None and not settings.privacy.noise:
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
        if settings.privacy.noise:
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

    def _store(self, record: _Record) -> None:
        if record != self._record:
            with changing(self._path.parent, PRIVACY_FILE):
                write_atomically(self._path, msgspec.json.encode(record), mode=0o600)
            self._record = record
