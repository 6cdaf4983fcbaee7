"""Who takes part in a round, and when the round may close."""

import math
from collections.abc import Collection, Iterable

from coordinator.records import Progress, Verdict
from coordinator.rounds.presence import Presence
from shared.seeds import stable_hash
from shared.settings.schema import Settings


def draw(settings: Settings, round: int, clients: Iterable[str]) -> tuple[str, ...]:
    """A uniform sample, sorted by name. Whether one client is there changes at most one other's lot."""
    return tuple(sorted(shuffled(settings, round, clients)[: settings.federation.per_round]))


def shuffled(settings: Settings, round: int, clients: Iterable[str]) -> list[str]:
    return sorted(clients, key=lambda name: (stable_hash("cohort", settings.seed, round, name), name))


class OpenRound:
    def __init__(
        self, number: int, cohort: Iterable[str], verdicts: dict[str, Verdict], now: float, seconds: float
    ) -> None:
        self.number, self.cohort, self.verdicts = number, frozenset(cohort), verdicts
        self.awaited = set(self.cohort - verdicts.keys())
        self.started: set[str] = set()  # members that have the model, if they can still count late
        self.opened_at, self.deadline, self._seconds = now, now + seconds, seconds
        self.redraw_at: float | None = None  # set while the quorum is missed
        self._misses = 0

    @property
    def delivered(self) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if verdict.offer]

    @property
    def is_full(self) -> bool:
        """Late updates may fill the places of members that have not even begun."""
        return len(self.delivered) >= len(self.cohort)

    @property
    def is_stuck(self) -> bool:
        return self._misses >= 3

    def settle(self, client: str, verdict: Verdict) -> None:
        self.verdicts[client] = verdict
        self.awaited.discard(client)

    def is_due(self, progress: Progress, presence: Presence, now: float) -> bool:
        """A continuous run awaits no member that is gone, nor any once late updates have filled its place."""
        if not self.awaited or now >= self.deadline:
            return True
        if not progress.settings.federation.continuous:
            return False
        is_coming = (
            name in presence.present or (name in presence.expected and name not in self.started)
            for name in self.awaited
        )
        return self.is_full or not any(is_coming)

    def has_quorum(self, settings: Settings) -> bool:
        least = settings.privacy.min_senders if settings.privacy.keyholders else 1
        # The epsilon keeps 0.7 of 10 at 7.
        return len(self.delivered) >= max(
            least, math.ceil(settings.federation.quorum * len(self.cohort) - 1e-9)
        )

    def miss_quorum(self, now: float) -> None:
        """The pause grows, so that a fleet whose updates are all refused does not spin."""
        self.redraw_at = now + min(2.0 ** min(self._misses, 32), self._seconds)
        self._misses += 1

    def redraw(self, settings: Settings, present: Collection[str], now: float) -> None:
        """Keep those who delivered; then prefer new clients, then stragglers, then those refused."""
        others = shuffled(settings, self.number, set(present).difference(self.delivered))
        others.sort(key=lambda name: (name in self.verdicts, name in self.awaited))
        self.cohort = frozenset(
            [*self.delivered, *others][: max(len(self.delivered), settings.federation.per_round)]
        )
        self.awaited = set(self.cohort.difference(self.delivered))
        self.verdicts = {name: verdict for name, verdict in self.verdicts.items() if name not in self.awaited}
        self.deadline, self.redraw_at = now + self._seconds, None
