"""How large a chunk may be, in units. MQTT 3.1.1 tells nobody a broker's limit, so it is found by trial."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from shared.protocol.messages import MAX_WANTED, Blob, Chunk, Want
from shared.protocol.transfer.chunks import (
    LEAST_PATIENCE_SECONDS,
    MOST_PATIENCE_SECONDS,
    UNITS_A_CHUNK,
    Span,
    unit_bytes,
    units_in,
)

_FIRST_BAR_SECONDS = 4.0
_LONGEST_BAR_SECONDS = 900.0


class _Bar(NamedTuple):
    seconds: float
    until: float


class ChunkSize:
    """Sizes are powers of two. One that fails is barred, each time four times as long, until it passes."""

    def __init__(self) -> None:
        self._bars: dict[int, _Bar] = {}

    @property
    def safe(self) -> int:
        return min(self._bars) // 2 if self._bars else UNITS_A_CHUNK

    def worth_trying(self, now: float) -> int:
        """Twice the safe size, once its bar has run out."""
        bar = self._bars.get(2 * self.safe)
        return 2 * self.safe if bar and now >= bar.until else self.safe

    def bar(self, units: int, now: float) -> None:
        if (size := 1 << (units - 1).bit_length()) > 1:
            before = self._bars.get(size)
            seconds = min(4 * before.seconds, _LONGEST_BAR_SECONDS) if before else _FIRST_BAR_SECONDS
            self._bars[size] = _Bar(seconds, now + seconds)

    def allow(self, units: int) -> None:
        if self._bars:
            self._bars = {size: bar for size, bar in self._bars.items() if size > units}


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
        self._lateness = 0.0  # how long after a later one a chunk has been seen to come
        self._losses, self._lost_at = 0, -math.inf
        self._largest = self._losses_in_a_row = 0
        self._given_up: dict[tuple[str, int], float] = {}  # when each was overtaken, by hash and offset

    @property
    def has_answered(self) -> bool:
        return self._largest > 0

    @property
    def wants_joined(self) -> bool:
        """A joined chunk is much to lose, so the link must have been both quick and faultless."""
        return self.may_join and self.is_quick and not (self._losses or self._lateness)

    def patience(self, latest_wait: float) -> float:
        """How long a silence must last before a probe."""
        least = _QUICK_PROBE_SECONDS if self.has_answered else LEAST_PATIENCE_SECONDS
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
        if (overtaken_at := self._given_up.pop((chunk.sha256, chunk.offset), None)) is not None:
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


@dataclass(slots=True)
class _Request:
    missing: int
    units: int
    asked_at: float
    overtaken_at: float | None = None
    round_trip: float = 0.0  # of the chunk that overtook it


class Window:
    """Its owner keeps the chunks' bytes."""

    def __init__(self, blob: Blob, peer: Peer) -> None:
        self.blob, self._peer = blob, peer
        self.losses = 0
        self.in_flight = 0  # A silent sender has none, as it must not hold up others who share a budget.
        self._count = units_in(blob.size)
        self._next = 0  # the first unit never asked for
        self._asked: list[_Request] = []
        self._lost = 0
        self._arrived, self._begun_at = 0, 0.0
        self._breaks, self._broken_at = peer.breaks, -math.inf
        self._is_probing = False
        self._waited = self._waiting_since = self._probe_at = self._patience = 0.0

    @property
    def has_begun(self) -> bool:
        return self._next > 0

    @property
    def is_complete(self) -> bool:
        return self._next == self._count and not self._asked and not self._lost

    def ask(self, now: float, room: int = MAX_WANTED) -> Want | None:
        """`room` limits all but the probe after a silence."""
        if self._breaks != self._peer.breaks:
            self._breaks, self._broken_at, self._waiting_since = self._peer.breaks, now, now
            self.probe_at_once()
        self._give_up_overdue(now)
        if self._awaited and now >= self._probe_at:
            return self._probe(now)
        if self._is_probing or self.in_flight > MAX_WANTED // 2:
            return None
        if not self.in_flight:
            self._wait(now)
        if not self.has_begun:
            self._begun_at = now
        spans: list[Span] = []
        for _ in range(min(room, MAX_WANTED - self.in_flight, 2 * MAX_WANTED - len(self._asked))):
            if self._next < self._count or self._lost:
                spans.append(self._take(now))
        self.in_flight += len(spans)
        return (
            Want(sha256=self.blob.sha256, spans=tuple(spans), joined=self._peer.wants_joined)
            if spans
            else None
        )

    def accept(self, chunk: Chunk, now: float) -> bool:
        """Whether the chunk holds something that we lack, so that its bytes are to be kept."""
        if not (units := self._units_of(chunk)):
            return False
        answered = [request for request in self._asked if request.missing & units]
        if not answered:
            self._peer.note_unasked(chunk, now)
            if not units & self._lost:
                return False
        # The silence before a probe says nothing of the link's pace.
        is_probe = self._is_probing and units == self._asked[-1].missing
        self._waited = now - (self._asked[-1].asked_at if is_probe else self._waiting_since)
        self._arrived += units.bit_count()
        self._peer.note_arrival(units.bit_count())
        self._peer.note_pace(self._arrived, now - self._begun_at)
        if answered:
            self._settle(answered, units, now)
        self._lost &= ~units
        self._next = max(self._next, units.bit_length())
        self._is_probing, self.in_flight = False, len(self._awaited)
        self._wait(now)
        return True

    def probe_at_once(self) -> None:
        """A connection was renewed, so waiting for what was under way is pointless."""
        self._patience, self._probe_at, self.in_flight = (
            min(self._peer.patience(self._waited), LEAST_PATIENCE_SECONDS) / 2,
            0.0,
            0,
        )

    @property
    def _awaited(self) -> list[_Request]:
        return [request for request in self._asked if request.overtaken_at is None]

    def _units_of(self, chunk: Chunk) -> int:
        """None for a chunk that is foreign, misshapen, or beyond all that was asked for."""
        first, rest = divmod(chunk.offset, unit_bytes())
        stop = chunk.offset + len(chunk.data)
        ends_well = stop == self.blob.size or (stop < self.blob.size and stop % unit_bytes() == 0)
        if chunk.sha256 != self.blob.sha256 or rest or not ends_well or first >= self._next:
            return 0
        return _run_of(first, units_in(len(chunk.data)))

    def _settle(self, answered: list[_Request], units: int, now: float) -> None:
        # A probe lies within an earlier request, so its answer is told by its size.
        request = answered[-1] if answered[-1].missing == units else answered[0]
        if request.overtaken_at is not None:
            self._peer.note_late(now - request.overtaken_at)
        for earlier in self._asked:
            if earlier is request:
                break
            if earlier.overtaken_at is None:
                earlier.overtaken_at, earlier.round_trip = now, now - answered[-1].asked_at
        for each in answered:
            each.missing &= ~units
        if not request.missing:  # Perhaps in pieces, which the sender chose.
            self._peer.note_arrival(request.units)
        self._asked = [each for each in self._asked if each.missing]

    def _give_up_overdue(self, now: float) -> None:
        overdue = [request for request in self._asked if self._is_overdue(request, now)]
        for request in sorted(overdue, key=lambda request: -request.units):
            self._asked.remove(request)
            self._lost |= request.missing
            self.losses += 1
            offset = _trailing_zeros(request.missing) * unit_bytes()
            self._peer.note_given_up(self.blob.sha256, offset, request.overtaken_at or now)
            self._peer.note_loss(request.units, request.asked_at, now)

    def _is_overdue(self, request: _Request, now: float) -> bool:
        if request.overtaken_at is None:
            return False
        was_cut = request.asked_at < self._broken_at
        return was_cut or now >= request.overtaken_at + self._peer.grace(request.round_trip)

    def _probe(self, now: float) -> Want:
        if now >= self._waiting_since + max(self._peer.patience(self._waited), LEAST_PATIENCE_SECONDS):
            self.in_flight = 0
        back_off = 1.5 if self._peer.has_answered else 2
        self._is_probing, self._patience = True, min(back_off * self._patience, MOST_PATIENCE_SECONDS)
        self._probe_at = now + self._patience
        last = self._asked[-1]
        unit = last.missing.bit_length() - 1
        if last.units == 1:
            self._asked.pop()
        self._asked.append(_Request(1 << unit, 1, now))
        return Want(sha256=self.blob.sha256, spans=(self._span(unit, 1),))

    def _take(self, now: float) -> Span:
        if self._next < self._count:
            first, length = self._next, min(self._count - self._next, UNITS_A_CHUNK)
        else:
            first = _trailing_zeros(self._lost)
            length = _trailing_zeros(~(self._lost >> first))
        sizes = self._peer.chunk_size
        trial = sizes.worth_trying(now)
        if trial > sizes.safe and first % trial == 0 and length >= trial:
            sizes.bar(length := trial, now)  # until it arrives
        else:  # No span crosses from one whole chunk into the next.
            length = min(length, sizes.safe - first % sizes.safe)
        self._asked.append(_Request(units := _run_of(first, length), length, now))
        self._lost &= ~units
        self._next = max(self._next, first + length)
        return self._span(first, length)

    def _span(self, first: int, length: int) -> Span:
        return Span(first * unit_bytes(), min((first + length) * unit_bytes(), self.blob.size))

    def _wait(self, now: float) -> None:
        self._patience = self._peer.patience(self._waited)
        self._waiting_since, self._probe_at = now, now + self._patience


def _run_of(first: int, length: int) -> int:
    return (1 << length) - 1 << first


def _trailing_zeros(bits: int) -> int:
    return (bits & -bits).bit_length() - 1
