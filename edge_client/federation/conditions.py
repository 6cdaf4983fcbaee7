"""Watches a robot's conditions: whether its data has changed, and whether it may train now."""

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
    revision: str = "fixed"  # a token that changes whenever the robot's data does
    may_train: bool = True
    health: Health | None = None


class ConditionSource(Protocol):
    """The robot as the watcher sees it. It is polled, so answers must be cheap while nothing changes."""

    def digest(self) -> str:
        """Returns a hash of all the data that the robot learns from."""

    def may_train(self) -> bool: ...

    def health(self) -> Health | None: ...


class _Revision(Struct, frozen=True):
    """The contents of `revision.json`: the data's digest, and a random token that stands for it.

    Only the token is sent, since a coordinator could test guesses about the data against the digest.
    """

    version: int
    digest: str
    token: str


class Watcher:
    """A thread that keeps `conditions` current, so that a slow check of them delays no message."""

    def __init__(self, source: ConditionSource | None, state: Path) -> None:
        self._source, self._path = source, state / "revision.json"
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
        if self._source:
            self._outcome = self._poll(self._source)
            threading.Thread(target=self._run, args=(self._source,), name="watcher", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()

    def _run(self, source: ConditionSource) -> None:
        try:
            while not self._closing.wait(LOOK_SECONDS):
                self._outcome = self._poll(source)
        except Exception as error:
            self._outcome = error

    def _poll(self, source: ConditionSource) -> Conditions:
        if (digest := source.digest()) != self._revision.digest:
            if self._revision.token:
                _log.info("the robot's data has changed")
            self._revision = _Revision(_VERSION, digest, secrets.token_hex(8))
            write_atomically(self._path, msgspec.json.encode(self._revision), mode=0o600)
        return Conditions(self._revision.token, source.may_train(), source.health())
