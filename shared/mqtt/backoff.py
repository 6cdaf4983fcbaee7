"""How long to wait before connecting again."""

import random

FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 30.0
_STABLE_SECONDS = 10.0
_REMEMBERED_MESSAGES = 64


def retry_delay(failures: int, rng: random.Random) -> float:
    """Doubles up to a ceiling, with jitter so that a fleet does not return all at once."""
    ceiling = min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2.0 ** min(failures, 32))
    return rng.uniform(ceiling / 2, ceiling)


class Backoff:
    """A connection is no failure if it lasted, or brought a message that the one before did not.

    A link that is cut every few chunks gets a transfer on each time, and must not wait ever longer. One that
    hears the same again, as when it is evicted or the same packet is refused, gets nowhere.
    """

    def __init__(self) -> None:
        self._rng, self._failures = random.Random(), 0
        self._heard: set[int] = set()
        self._heard_before: set[int] = set()

    def hear(self, payload: bytes) -> None:
        if len(self._heard) < _REMEMBERED_MESSAGES:
            self._heard.add(hash(payload))

    def next_delay(self, seconds_connected: float) -> float:
        if seconds_connected > _STABLE_SECONDS or self._heard - self._heard_before:
            self._failures = 0
        self._heard, self._heard_before = set(), self._heard or self._heard_before
        self._failures += 1
        return retry_delay(self._failures - 1, self._rng)
