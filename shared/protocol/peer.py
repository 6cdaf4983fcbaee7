"""What a receiver has learnt of the way from one sender. It outlasts a blob."""

import math

from shared.protocol.chunk_size import ChunkSize
from shared.protocol.messages import MAX_WANTED, Chunk
from shared.protocol.transfer import LEAST_PATIENCE_SECONDS, MOST_PATIENCE_SECONDS, UNITS_A_CHUNK, offset_of

_QUICK_PROBE_SECONDS = 0.4
_LEAST_LATENESS_SECONDS = 0.05
_LOSSES_TO_TRUST_ORDER = 3
_LOSSES_TO_DOUBT_A_SIZE = 4  # in a row, of a size that has passed before
_QUICK_UNITS = MAX_WANTED * UNITS_A_CHUNK  # a second: about a megabyte


class Peer:
    def __init__(self, *, may_join: bool = False) -> None:
        self.may_join, self.is_quick = may_join, False
        self.chunk_size = ChunkSize()
        self.breaks = 0
        self.takes_spans = False
        self._lateness = 0.0  # how long after a later one a chunk has been seen to come
        self._losses, self._lost_at = 0, -math.inf
        self._largest = self._losses_in_a_row = 0
        self._given_up: dict[tuple[str, int], float] = {}  # when each was overtaken, by hash and offset

    @property
    def wants_joined(self) -> bool:
        """A joined chunk is much to lose, so the link must have been both quick and faultless."""
        return self.may_join and self.is_quick and self.takes_spans and not (self._losses or self._lateness)

    def patience(self, latest_wait: float) -> float:
        """How long a silence must last before a probe. The first release answers one with a whole chunk."""
        least = _QUICK_PROBE_SECONDS if self.takes_spans else LEAST_PATIENCE_SECONDS
        return min(max(least, 1.5 * latest_wait, 2 * self._lateness), MOST_PATIENCE_SECONDS)

    def grace(self, round_trip: float) -> float:
        """How long a chunk that was overtaken may still take."""
        if self._lateness:
            return min(max(2 * self._lateness, round_trip), MOST_PATIENCE_SECONDS)
        return 0 if self._losses >= _LOSSES_TO_TRUST_ORDER else min(round_trip, LEAST_PATIENCE_SECONDS)

    def interrupt(self) -> None:
        """A connection on the way broke or was renewed, so what was under way is lost."""
        self.breaks += 1

    def note_pace(self, units: int, seconds: float) -> None:
        """Of one blob so far."""
        if units >= _QUICK_UNITS or seconds > 1:
            self.is_quick = units >= seconds * _QUICK_UNITS

    def note_late(self, seconds: float) -> None:
        self._lateness = min(max(self._lateness, seconds, _LEAST_LATENESS_SECONDS), MOST_PATIENCE_SECONDS)

    def note_given_up(self, sha256: str, offset: int, overtaken_at: float) -> None:
        self._given_up[sha256, offset] = overtaken_at
        if len(self._given_up) > 2 * MAX_WANTED:
            del self._given_up[next(iter(self._given_up))]

    def note_unasked(self, chunk: Chunk, now: float) -> None:
        """It may be one that was given up too soon. Those often come after their blob is whole."""
        if (overtaken_at := self._given_up.pop((chunk.sha256, offset_of(chunk)), None)) is not None:
            self.note_late(now - overtaken_at)

    def note_arrival(self, units: int) -> None:
        self.chunk_size.allow(units)
        self._largest = max(self._largest, units)
        if 2 * units > self.chunk_size.safe:
            self._losses_in_a_row = 0

    def note_loss(self, units: int, asked_at: float, now: float) -> None:
        """Chance loses chunks of any size. A size is to blame if it never passed, or keeps failing."""
        if asked_at < self._lost_at or units > self.chunk_size.safe:
            return  # Part of the same loss, or a trial.
        self._losses, self._losses_in_a_row, self._lost_at = self._losses + 1, self._losses_in_a_row + 1, now
        self._lateness *= 0.9
        if units > self._largest or self._losses_in_a_row >= _LOSSES_TO_DOUBT_A_SIZE:
            self.chunk_size.bar(units, now)
