"""How a blob is cut into chunks, and how its sender answers a request for some.

The receiver drives a transfer (see `windows`). The sender only answers each `Want`, so it keeps no state.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shared.protocol.messages import MAX_WANTED, Blob, Chunk, Want

CHUNK_BYTES = 120_000
UNITS_A_CHUNK = 64  # A unit is the smallest chunk. Spans are made of units.
JOINED_CHUNKS = MAX_WANTED // 2  # so that one joined chunk is on its way while the next is asked for
LEAST_PATIENCE_SECONDS = 2.0
MOST_PATIENCE_SECONDS = 30.0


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
