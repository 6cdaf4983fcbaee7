"""Moves a blob in chunks. The receiver drives (`window`): a sender only answers, so it keeps no state.

A `Want` names spans of the blob, and also the whole chunks that hold them. The first release reads only the
latter, and answers with whole chunks that have no offset.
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


def offset_of(chunk: Chunk) -> int:
    return chunk.index * CHUNK_BYTES if chunk.offset is None else chunk.offset


def want_for(blob: Blob, spans: list[Span], joined: bool = False) -> Want:
    indices = dict.fromkeys(span.start // CHUNK_BYTES for span in spans)
    return Want(sha256=blob.sha256, indices=tuple(indices), spans=tuple(spans), joined=joined)


def spans_for(want: Want, size: int, most_units: int = UNITS_A_CHUNK) -> Iterator[Span]:
    """What each chunk of the answer holds. Only a receiver that names spans can take them in pieces."""
    step = most_units * unit_bytes() if want.spans else CHUNK_BYTES
    spans = want.spans or [(index * CHUNK_BYTES, size) for index in want.indices]
    for start, stop in dict.fromkeys(spans[:MAX_WANTED]):
        end = min(stop, start + CHUNK_BYTES, size)
        yield from (Span(first, min(first + step, end)) for first in range(start, end, step))


def join_spans(spans: Iterable[Span]) -> list[Span]:
    """A message costs the coordinator and its broker more than its bytes do."""
    joined: list[Span] = []
    for start, stop in spans:
        goes_on = joined and joined[-1].stop == start and start % (JOINED_CHUNKS * CHUNK_BYTES)
        joined.append(Span(joined.pop().start if goes_on else start, stop))
    return joined


def chunk_for(want: Want, span: Span, data: bytes, protocol: int) -> Chunk:
    return Chunk(
        protocol=protocol,
        run=want.run,
        round=want.round,
        sha256=want.sha256,
        index=span.start // CHUNK_BYTES,
        offset=span.start if want.spans else None,
        data=data[span.start : span.stop],
    )


def chunks_for(want: Want, data: bytes, protocol: int = 1) -> list[Chunk]:
    spans = spans_for(want, len(data))
    return [chunk_for(want, span, data, protocol) for span in (join_spans(spans) if want.joined else spans)]
