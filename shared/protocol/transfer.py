"""Moves a blob, such as a model or an update, over a link that may lose, repeat or reorder messages.

The receiver drives a transfer. The sender only answers each `Want` with chunks, so it keeps no state.

A `Window` keeps up to `MAX_WANTED` requests in flight. Chunks normally come in the order asked for, so a
request that a later one overtakes counts as lost after a grace period, and is made again. After a silence the
window sends a *probe*, a request for one unit, whose answer overtakes everything that was lost.

What a window learns of its link is kept in a `Peer`, which outlasts the blob: how long to wait, how much
disorder to expect, and how large a chunk may be. MQTT 3.1.1 tells nobody a broker's limit, so `ChunkSize`
finds it by trial.

Sizes are in units, and a set of units is an integer with one bit for each.
"""

import hashlib
import io
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shared.protocol.messages import MAX_WANTED, Blob, Chunk, Want

CHUNK_BYTES = 120_000
UNITS_A_CHUNK = 64  # A unit is the smallest chunk. Spans are made of units.
JOINED_CHUNKS = MAX_WANTED // 2  # so that one joined chunk is on its way while the next is asked for
LEAST_PATIENCE_SECONDS = 2.0
MOST_PATIENCE_SECONDS = 30.0
_FIRST_SUSPENSION_SECONDS = 4.0
_LONGEST_SUSPENSION_SECONDS = 900.0
_QUICK_PROBE_SECONDS = 0.4
_LEAST_LATENESS_SECONDS = 0.05
_LOSSES_TO_TRUST_ORDER = 3  # If none of these came late after all, overtaken chunks get no more grace.
_LOSSES_TO_SUSPEND_A_SIZE = 4  # in a row, of a size that has passed before
_QUICK_UNITS = MAX_WANTED * UNITS_A_CHUNK  # A quick link carries these in a second: about a megabyte.


class Span(NamedTuple):
    start: int
    stop: int


def describe(data: bytes) -> Blob:
    return Blob(hashlib.sha256(data).hexdigest(), len(data))


def unit_bytes() -> int:
    return CHUNK_BYTES // UNITS_A_CHUNK


def units_in(size: int) -> int:
    return -(-size // unit_bytes())


def spans_for(want: Want, size: int, most_units: int = UNITS_A_CHUNK) -> Iterator[Span]:
    """Yields the span of each chunk that answers `want`, for a blob of `size` bytes."""
    step = most_units * unit_bytes()
    for start, stop in dict.fromkeys(want.spans[:MAX_WANTED]):
        end = min(stop, start + CHUNK_BYTES, size)
        yield from (Span(first, min(first + step, end)) for first in range(start, end, step))


def join_spans(spans: Iterable[Span]) -> list[Span]:
    """Returns the spans with neighbours joined, since a message costs a broker more than its bytes do."""
    joined: list[Span] = []
    for start, stop in spans:
        goes_on = joined and joined[-1].stop == start and start % (JOINED_CHUNKS * CHUNK_BYTES)
        joined.append(Span(joined.pop().start if goes_on else start, stop))
    return joined


def chunk_for(want: Want, span: Span, data: bytes) -> Chunk:
    part = data[span.start : span.stop]
    return Chunk(run=want.run, round=want.round, sha256=want.sha256, offset=span.start, data=part)


def chunks_for(want: Want, data: bytes) -> list[Chunk]:
    spans = spans_for(want, len(data))
    return [chunk_for(want, span, data) for span in (join_spans(spans) if want.joined else spans)]


class _Suspension(NamedTuple):
    seconds: float
    until: float


class ChunkSize:
    """The largest chunk that a link is believed to carry, which is a power of two.

    A size that fails is suspended, four times as long after each failure, until a chunk of that size passes.
    """

    def __init__(self) -> None:
        self._suspended: dict[int, _Suspension] = {}

    @property
    def safe(self) -> int:
        return min(self._suspended) // 2 if self._suspended else UNITS_A_CHUNK

    def next_to_try(self, now: float) -> int:
        """Returns twice the safe size once its suspension has run out, and else the safe size."""
        larger = self._suspended.get(2 * self.safe)
        return 2 * self.safe if larger and now >= larger.until else self.safe

    def suspend(self, units: int, now: float) -> None:
        if (size := 1 << (units - 1).bit_length()) > 1:
            before = self._suspended.get(size)
            seconds = (
                min(4 * before.seconds, _LONGEST_SUSPENSION_SECONDS) if before else _FIRST_SUSPENSION_SECONDS
            )
            self._suspended[size] = _Suspension(seconds, now + seconds)

    def allow(self, units: int) -> None:
        if self._suspended:
            self._suspended = {size: each for size, each in self._suspended.items() if size > units}


class Peer:
    """What a receiver has learnt of the link from one sender."""

    def __init__(self, *, may_join: bool = False) -> None:
        self.may_join, self.is_quick = may_join, False
        self.chunk_size = ChunkSize()
        self.breaks = 0  # of a connection on the way
        self._lateness = 0.0  # how long after a later one a chunk has been seen to come
        self._losses, self._lost_at = 0, -math.inf
        self._largest = 0  # of the chunks that have come
        self._losses_in_a_row = 0
        self._given_up: dict[tuple[str, int], float] = {}  # when each was overtaken, by hash and offset

    @property
    def has_answered(self) -> bool:
        return self._largest > 0

    @property
    def wants_joined(self) -> bool:
        """Whether to ask for joined chunks. One is much to lose, so the link must be quick and faultless."""
        return self.may_join and self.is_quick and not (self._losses or self._lateness)

    def timeout(self, latest_wait: float) -> float:
        """Returns how long a silence must last before a probe."""
        least = _QUICK_PROBE_SECONDS if self.has_answered else LEAST_PATIENCE_SECONDS
        return min(max(least, 1.5 * latest_wait, 2 * self._lateness), MOST_PATIENCE_SECONDS)

    def grace(self, round_trip: float) -> float:
        """Returns how long a chunk that was overtaken may still take."""
        if self._lateness:
            return min(max(2 * self._lateness, round_trip), MOST_PATIENCE_SECONDS)
        return 0 if self._losses >= _LOSSES_TO_TRUST_ORDER else min(round_trip, LEAST_PATIENCE_SECONDS)

    def interrupt(self) -> None:
        """Notes that a connection on the way broke or was renewed, so that what was under way is lost."""
        self.breaks += 1

    def note_pace(self, units: int, seconds: float) -> None:
        """Notes that this many units of one blob have come in this time."""
        if units >= _QUICK_UNITS or seconds > 1:
            self.is_quick = units >= seconds * _QUICK_UNITS

    def note_late(self, seconds: float) -> None:
        self._lateness = min(max(self._lateness, seconds, _LEAST_LATENESS_SECONDS), MOST_PATIENCE_SECONDS)

    def note_given_up(self, sha256: str, offset: int, overtaken_at: float) -> None:
        self._given_up[sha256, offset] = overtaken_at
        if len(self._given_up) > 2 * MAX_WANTED:
            del self._given_up[next(iter(self._given_up))]

    def note_unasked(self, chunk: Chunk, now: float) -> None:
        """Notes a chunk that no request awaits. If it was given up too soon, the grace period grows."""
        if (overtaken_at := self._given_up.pop((chunk.sha256, chunk.offset), None)) is not None:
            self.note_late(now - overtaken_at)

    def note_arrival(self, units: int) -> None:
        self.chunk_size.allow(units)
        self._largest = max(self._largest, units)
        if 2 * units > self.chunk_size.safe:
            self._losses_in_a_row = 0

    def note_loss(self, units: int, asked_at: float, now: float) -> None:
        """Notes a lost chunk. Its size is blamed only if that has never passed, or keeps failing."""
        if asked_at < self._lost_at or units > self.chunk_size.safe:
            return  # It is part of the same loss, or it was a trial of a larger size.
        self._losses, self._losses_in_a_row, self._lost_at = self._losses + 1, self._losses_in_a_row + 1, now
        self._lateness *= 0.9
        if units > self._largest or self._losses_in_a_row >= _LOSSES_TO_SUSPEND_A_SIZE:
            self.chunk_size.suspend(units, now)


@dataclass(slots=True)
class _Request:
    missing: int  # the set of its units that have not come
    units: int  # how many it asked for
    asked_at: float
    overtaken_at: float | None = None
    round_trip: float = 0.0  # of the chunk that overtook it


class Window:
    """The requests for one blob. Its owner sends them, and keeps the bytes of the chunks that come."""

    def __init__(self, blob: Blob, peer: Peer) -> None:
        self.blob, self._peer = blob, peer
        self.losses = 0
        self.in_flight = 0  # A silent sender has none, as it must not hold up others who share a budget.
        self._count = units_in(blob.size)
        self._next = 0  # the first unit never asked for
        self._asked: list[_Request] = []
        self._lost = 0  # the set of units to ask for again
        self._arrived, self._begun_at = 0, 0.0
        self._breaks, self._broken_at = peer.breaks, -math.inf
        self._is_probing = False
        self._waited = self._waiting_since = self._probe_at = self._timeout = 0.0

    @property
    def has_begun(self) -> bool:
        return self._next > 0

    @property
    def is_complete(self) -> bool:
        return self._next == self._count and not self._asked and not self._lost

    def ask(self, now: float, room: int = MAX_WANTED) -> Want | None:
        """Returns the next request, if one is due, for at most `room` spans. A probe needs no room."""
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
        if not spans:
            return None
        return Want(sha256=self.blob.sha256, spans=tuple(spans), joined=self._peer.wants_joined)

    def accept(self, chunk: Chunk, now: float) -> bool:
        """Returns whether the chunk holds something that we lack, so that its bytes are to be kept."""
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
        """Stops waiting for what was under way, since a connection was renewed."""
        self._timeout = min(self._peer.timeout(self._waited), LEAST_PATIENCE_SECONDS) / 2
        self._probe_at, self.in_flight = 0.0, 0

    @property
    def _awaited(self) -> list[_Request]:
        return [request for request in self._asked if request.overtaken_at is None]

    def _units_of(self, chunk: Chunk) -> int:
        """Returns the chunk's set of units, or 0 if it is foreign, misshapen or not yet asked for."""
        first, rest = divmod(chunk.offset, unit_bytes())
        stop = chunk.offset + len(chunk.data)
        ends_well = stop == self.blob.size or (stop < self.blob.size and stop % unit_bytes() == 0)
        if chunk.sha256 != self.blob.sha256 or rest or not ends_well or first >= self._next:
            return 0
        return _unit_set(first, units_in(len(chunk.data)))

    def _settle(self, answered: list[_Request], units: int, now: float) -> None:
        """Ticks these units off their requests, and marks the requests before those as overtaken."""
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
        if now >= self._waiting_since + max(self._peer.timeout(self._waited), LEAST_PATIENCE_SECONDS):
            self.in_flight = 0
        back_off = 1.5 if self._peer.has_answered else 2
        self._is_probing, self._timeout = True, min(back_off * self._timeout, MOST_PATIENCE_SECONDS)
        self._probe_at = now + self._timeout
        last = self._asked[-1]
        unit = last.missing.bit_length() - 1
        if last.units == 1:
            self._asked.pop()
        self._asked.append(_Request(1 << unit, 1, now))
        return Want(sha256=self.blob.sha256, spans=(self._span(unit, 1),))

    def _take(self, now: float) -> Span:
        """Records a request for the next new span, or else for a lost one, and returns that span."""
        if self._next < self._count:
            first, length = self._next, min(self._count - self._next, UNITS_A_CHUNK)
        else:
            first = _trailing_zeros(self._lost)
            length = _trailing_zeros(~(self._lost >> first))
        sizes = self._peer.chunk_size
        trial = sizes.next_to_try(now)
        if trial > sizes.safe and first % trial == 0 and length >= trial:
            sizes.suspend(length := trial, now)  # Its arrival lifts this.
        else:  # No span crosses from one whole chunk into the next.
            length = min(length, sizes.safe - first % sizes.safe)
        self._asked.append(_Request(units := _unit_set(first, length), length, now))
        self._lost &= ~units
        self._next = max(self._next, first + length)
        return self._span(first, length)

    def _span(self, first: int, length: int) -> Span:
        return Span(first * unit_bytes(), min((first + length) * unit_bytes(), self.blob.size))

    def _wait(self, now: float) -> None:
        self._timeout = self._peer.timeout(self._waited)
        self._waiting_since, self._probe_at = now, now + self._timeout


def _unit_set(first: int, length: int) -> int:
    return (1 << length) - 1 << first


def _trailing_zeros(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


class Download:
    """A blob that is fetched into memory."""

    def __init__(self, blob: Blob, peer: Peer) -> None:
        self.blob, self._peer = blob, peer
        self.was_damaged = False
        self._window, self._data = Window(blob, self._peer), io.BytesIO()

    def ask(self, now: float) -> Want | None:
        return self._window.ask(now)

    def accept(self, chunk: Chunk, now: float) -> bytes | None:
        """Returns the blob once its last chunk is here. A blob that fails its hash is fetched again."""
        if not self._window.accept(chunk, now):
            return None
        self._data.seek(chunk.offset)
        self._data.write(chunk.data)
        if not self._window.is_complete:
            return None
        data, self._data = self._data.getvalue(), io.BytesIO()
        if describe(data) == self.blob:
            return data
        self._window, self.was_damaged = Window(self.blob, self._peer), True
        return None
