"""Between rounds: whether the next can open, and with whom."""

from collections.abc import Collection

from coordinator.records import Progress
from coordinator.rounds import demand
from coordinator.rounds.cohort import draw
from coordinator.rounds.presence import Presence

_RESTING_SECONDS = 1.0  # between looks at a continuous run's demand
_CONTINUOUS_PATIENCE_SECONDS = 3.0


class Drawing:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._ready_since: float | None = None
        self._resting_until: float | None = None

    @property
    def is_resting(self) -> bool:
        """Whether a continuous run had no round to open at the last look, so that own turns may start."""
        return self._resting_until is not None

    def wake(self) -> None:
        self._resting_until = None

    def start_over(self) -> None:
        self._ready_since = self._resting_until = None

    def next_cohort(self, progress: Progress, late: Collection[str], now: float) -> tuple[str, ...]:
        """Empty unless a round is to open now."""
        if now < (self._resting_until or 0):
            return ()
        cohort = self.draw(progress, late, now)
        if not cohort and progress.settings.federation.continuous:
            self._resting_until = now + _RESTING_SECONDS
        return cohort if all(client in self._presence.present or client in late for client in cohort) else ()

    def draw(self, progress: Progress, late: Collection[str], now: float) -> tuple[str, ...]:
        presence, federation = self._presence, progress.settings.federation
        if progress.paused or len(presence.present) < federation.min_clients:
            self._ready_since = None
            return ()
        if self._ready_since is None:
            self._ready_since = now
        # A restart must not change the draw, so wait a while for anyone who would be in it.
        patience = _CONTINUOUS_PATIENCE_SECONDS if federation.continuous else presence.grace_seconds
        names = [*presence.present, *(presence.expected if now < self._ready_since + patience else ())]
        if federation.continuous:
            return demand.draw(progress, map(presence.clients.__getitem__, names), late)
        return draw(progress.settings, progress.current_round, names)
