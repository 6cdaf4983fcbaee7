"""Whether the coordinator is there. It does no I/O.

An announcement is no sign of life, since the broker keeps it. The coordinator's will is no proof of death
either, since it may be a predecessor's. Only a report that gets no answer is.
"""

from collections import deque

from edge_client.federation.actions import Action, LogOtherProtocol, LogSilence
from edge_client.federation.store import TurnRecord
from shared.protocol.messages import AWAY, Announcement, FromCoordinator, OtherProtocolError

_PATIENCE_SECONDS = 15.0
_PATIENCE_IN_DOUBT_SECONDS = 3.0
_REMINDER_SECONDS = 3600.0
_NEVER = float("inf")


class Contact:
    def __init__(self, actions: deque[Action]) -> None:
        self._actions = actions
        self._announced: Announcement | None = None
        self._heard_at: float | None = None  # or else of the start
        self._was_answered = self._is_away = False
        self._warn_at = _NEVER
        self._mismatch: OtherProtocolError | None = None  # while the coordinator speaks another protocol

    def knows_of_nothing_after(self, last: TurnRecord) -> bool:
        """Whether no coordinator has answered, nor announced that this last turn was not the end."""
        if self._was_answered or self._mismatch:
            return False
        if (announced := self._announced) is None:
            return not last.settings.federation.continuous
        return (announced.run, announced.round, announced.state) == (last.run, last.round, "done")

    def await_answer(self, now: float) -> None:
        if not self._is_away:
            self._warn_at = min(self._warn_at, now + _PATIENCE_SECONDS)

    def doubt(self, now: float) -> None:
        if self._was_answered and not self._is_away:
            self._warn_at = min(self._warn_at, now + _PATIENCE_IN_DOUBT_SECONDS)
        self.await_answer(now)

    def hear_other_protocol(self, error: OtherProtocolError) -> None:
        """Says once which side to upgrade. Such a coordinator's silence then needs no other warning."""
        if not self._mismatch or self._mismatch.is_peer_older != error.is_peer_older:
            self._actions.append(LogOtherProtocol(error.advice("the coordinator", "this robot")))
        self._mismatch, self._is_away, self._warn_at = error, True, _NEVER

    def hear(self, message: FromCoordinator, now: float) -> None:
        self._mismatch = None
        if not isinstance(message, Announcement):
            if self._is_away:
                self._actions.append(LogSilence(None))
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
            self._actions.append(LogSilence(float(now - self._heard_at)))
