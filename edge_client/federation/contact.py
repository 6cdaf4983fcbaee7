"""Tracks whether a robot's coordinator is there."""

import logging
from collections import deque

from edge_client.federation.actions import Action, LogSilence
from edge_client.federation.store import TurnRecord
from shared.protocol.messages import AWAY, Announcement, FromCoordinator, OtherProtocolError

_PATIENCE_SECONDS = 15.0  # without an answer, before the coordinator counts as away
_PATIENCE_IN_DOUBT_SECONDS = 3.0  # the same, after its will or a lost connection
_REMINDER_SECONDS = 3600.0
_NEVER = float("inf")

_log = logging.getLogger(__name__)


class Contact:
    """A robot's knowledge of whether its coordinator is there.

    An announcement does not show that it is, since the broker retains announcements. Its will does not show
    that it is gone, since that may come from an earlier process. Only a report without an answer shows that.
    """

    def __init__(self, actions: deque[Action]) -> None:
        self._actions = actions
        self._announced: Announcement | None = None
        self._heard_at: float | None = None  # the time of the first tick, until the coordinator is heard
        self._was_answered = self._is_away = False
        self._warn_at = _NEVER
        self._mismatch: OtherProtocolError | None = None  # while the coordinator speaks another protocol

    def is_run_over(self, last: TurnRecord) -> bool:
        """Returns whether no coordinator has answered, or announced that the run goes on after `last`."""
        if self._was_answered or self._mismatch:
            return False
        if (announced := self._announced) is None:
            return not last.settings.federation.continuous
        return (announced.run, announced.round, announced.state) == (last.run, last.round, "done")

    def await_answer(self, now: float) -> None:
        if not self._is_away:
            self._warn_at = min(self._warn_at, now + _PATIENCE_SECONDS)

    def doubt(self, now: float) -> None:
        """Shortens the wait for an answer, after a sign that the coordinator may be gone."""
        if self._was_answered and not self._is_away:
            self._warn_at = min(self._warn_at, now + _PATIENCE_IN_DOUBT_SECONDS)
        self.await_answer(now)

    def hear_other_protocol(self, error: OtherProtocolError) -> None:
        """Logs once which side to upgrade. No warning that the coordinator is away follows it."""
        if not self._mismatch or self._mismatch.is_peer_older != error.is_peer_older:
            advice = error.advice("the coordinator", "this robot")
            _log.warning("%s; until then the robot waits, and keeps its state", advice)
        self._mismatch, self._is_away, self._warn_at = error, True, _NEVER

    def hear(self, message: FromCoordinator, now: float) -> None:
        self._mismatch = None
        if not isinstance(message, Announcement):
            if self._is_away:
                _log.info("the coordinator is back")
            self._heard_at, self._was_answered, self._is_away, self._warn_at = now, True, False, _NEVER
        elif message.state == AWAY:
            self.doubt(now)
        else:
            self._announced = message

    def tick(self, now: float) -> None:
        if self._heard_at is None:
            self._heard_at = now
        if now >= self._warn_at:
            self._is_away, self._warn_at = True, now + _REMINDER_SECONDS
            self._actions.append(LogSilence(now - self._heard_at))
