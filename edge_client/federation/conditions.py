"""Watches a robot's conditions: whether its data has changed, and whether it may train now."""

import datetime
import logging
import os
import re
import secrets
import signal
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec
from msgspec import Struct
from typing_extensions import Self

from shared.errors import InputError
from shared.protocol.messages import Health
from shared.storage import write_atomically
from shared.stored_files import read_versioned

LOOK_SECONDS = 5.0
COMMAND_SECONDS = 10.0
_CANNOT_RUN = (126, 127)  # the shell's exit codes
_SPAN = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*[-\N{EN DASH}]\s*(\d\d?)(?::([0-5]\d))?")
_DAY = 24 * 60
_VERSION = 1

_log = logging.getLogger(__name__)


class Conditions(NamedTuple):
    revision: str = "fixed"  # a token that changes whenever the robot's data does
    may_train: bool = True
    health: Health = Health()


class ConditionSource(Protocol):
    """The robot as the watcher sees it. It is polled, so answers must be cheap while nothing changes."""

    def digest(self) -> str:
        """Returns a hash of all the data that the robot learns from."""

    def may_train(self) -> bool: ...

    def health(self) -> Health: ...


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


class Span(NamedTuple):
    """A span of the day, in minutes after midnight. It crosses midnight if it ends before it starts."""

    start: int
    end: int

    def contains(self, time: datetime.time) -> bool:
        return (60 * time.hour + time.minute - self.start) % _DAY < ((self.end - self.start) % _DAY or _DAY)


def parse_hours(text: str) -> list[Span]:
    spans = []
    for part in text.split(","):
        match = _SPAN.fullmatch(part.strip())
        numbers = [int(number or 0) for number in match.groups()] if match else [0] * 4
        span = Span(60 * numbers[0] + numbers[1], 60 * numbers[2] + numbers[3])
        if max(span) > _DAY or span.start == span.end:
            raise InputError(
                f"--hours {text}: {part.strip()!r} is not a span of the day, such as 22:00-06:30"
            )
        spans.append(span)
    return spans


class Availability:
    """The hours in which a robot may start a turn, and a shell command that must succeed for it to."""

    def __init__(self, hours: str | None = None, command: str | None = None) -> None:
        self._spans, self._command = None if hours is None else parse_hours(hours), command
        self._fault = ""
        if command is not None and _exit_code(command) in _CANNOT_RUN:
            raise InputError(f"--when {command}: the shell cannot find or run that command")

    def may_train(self) -> bool:
        now = datetime.datetime.now().time()
        if self._spans and not any(span.contains(now) for span in self._spans):
            return False
        if self._command is None:
            return True
        code = _exit_code(self._command)
        fault = "did not end in time" if code is None else "cannot be run" if code in _CANNOT_RUN else ""
        if fault and fault != self._fault:
            _log.warning("--when %s: the command %s, so the robot does not train", self._command, fault)
        self._fault = fault
        return code == 0


def _exit_code(command: str) -> int | None:
    """Returns a shell command's exit code, or None if it hangs. It is then killed with its children."""
    null = subprocess.DEVNULL
    with subprocess.Popen(
        command, shell=True, stdin=null, stdout=null, stderr=null, start_new_session=True
    ) as shell:
        try:
            return shell.wait(COMMAND_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(shell.pid, signal.SIGKILL)
            return None
