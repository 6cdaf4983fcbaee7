"""What a robot's circumstances mean for the run: whether its data has changed, and whether it may train."""

import logging
import secrets
import threading
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
from msgspec import Struct
from typing_extensions import Self

from shared.protocol.messages import Health
from shared.storage import write_atomically
from shared.versioned import read_versioned

LOOK_SECONDS = 5.0
_VERSION = 1

_log = logging.getLogger(__name__)


class Conditions(NamedTuple):
    revision: str = "fixed"
    may_train: bool = True
    health: Health | None = None


class Home(Protocol):
    """Asked every few seconds, so each answer must be cheap while nothing changes."""

    def digest(self) -> str:
        """Of all that the robot learns from."""

    def may_train(self) -> bool: ...

    def health(self) -> Health | None: ...


class _Revision(Struct, frozen=True):
    """The coordinator gets a random token, since it could test guesses against the digest."""

    version: int
    digest: str
    token: str


class Watcher:
    """Keeps `conditions` current, on a thread of its own, so that a slow answer delays no message."""

    def __init__(self, home: Home | None, state: Path) -> None:
        self._home, self._path = home, state / "revision.json"
        self._closing = threading.Event()
        self._outcome: Conditions | Exception = Conditions()
        self._revision = _Revision(_VERSION, "", "")
        if self._path.exists():
            self._revision = read_versioned(self._path, _Revision, _VERSION, "delete it")

    @property
    def conditions(self) -> Conditions:
        if isinstance(outcome := self._outcome, Exception):
            raise outcome
        return outcome

    def __enter__(self) -> Self:
        if self._home:
            self._outcome = self._look(self._home)
            threading.Thread(target=self._run, args=(self._home,), name="watcher", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()

    def _run(self, home: Home) -> None:
        try:
            while not self._closing.wait(LOOK_SECONDS):
                self._outcome = self._look(home)
        except Exception as error:
            self._outcome = error

    def _look(self, home: Home) -> Conditions:
        if (digest := home.digest()) != self._revision.digest:
            if self._revision.token:
                _log.info("the robot's data has changed")
            self._revision = _Revision(_VERSION, digest, secrets.token_hex(8))
            write_atomically(self._path, msgspec.json.encode(self._revision), mode=0o600)
        return Conditions(self._revision.token, home.may_train(), home.health())
