"""Decides whether a robot may start a turn now, by `join --hours` and `--when`."""

import datetime
import logging
import os
import re
import signal
import subprocess
from typing import NamedTuple

from shared.errors import InputError

COMMAND_SECONDS = 10.0
_CANNOT_RUN = (126, 127)  # the shell's exit codes
_SPAN = re.compile(r"(\d\d?)(?::([0-5]\d))?\s*[-\N{EN DASH}]\s*(\d\d?)(?::([0-5]\d))?")
_DAY = 24 * 60

_log = logging.getLogger(__name__)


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
