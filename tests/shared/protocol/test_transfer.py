import random

from msgspec.structs import replace

from shared.protocol.messages import MAX_WANTED, Blob, Want
from shared.protocol.transfer import CHUNK_BYTES, Peer, Window, chunks_for, describe, spans_for

DATA = random.Random(0).randbytes(20 * CHUNK_BYTES + 5)
BLOB = describe(DATA)


def whole(*numbers):
    return tuple((number * CHUNK_BYTES, (number + 1) * CHUNK_BYTES) for number in numbers)


def answer(*numbers, spans=()):
    return chunks_for(Want(sha256=BLOB.sha256, spans=spans or whole(*numbers)), DATA)


def test_the_window_is_topped_up_once_half_of_it_has_come():
    window = Window(BLOB, Peer())
    assert window.ask(0).spans == whole(*range(8))
    *early, last = [window.accept(chunk, 0) and window.ask(0) for chunk in answer(0, 1, 2, 3)]
    assert (early, last.spans) == ([None] * 3, whole(8, 9, 10, 11))


def test_chunks_that_were_overtaken_are_asked_for_again_after_a_round_trip():
    window = Window(Blob(BLOB.sha256, 8 * CHUNK_BYTES), Peer())
    window.ask(0)
    for chunk in answer(0, 2, 3, 5, 6, 7):
        window.accept(chunk, 1)
    assert window.ask(1.9) is None
    assert window.ask(2).spans == whole(1, 4)


def test_repeated_foreign_unasked_and_misshapen_chunks_are_not_kept():
    window = Window(BLOB, Peer())
    window.ask(0)
    first, second, unasked = answer(0, 1, 9)
    assert window.accept(first, 0)
    changes = {"sha256": "0" * 64}, {"data": second.data + b"x"}, {"data": b""}, {"offset": CHUNK_BYTES + 1}
    for chunk in (first, unasked, *(replace(second, **change) for change in changes)):
        assert not window.accept(chunk, 0)


def test_a_sender_answers_each_chunk_once_and_none_beyond_the_end():
    assert [(chunk.offset, len(chunk.data)) for chunk in answer(20, 20, 21, 2**53)] == [(20 * CHUNK_BYTES, 5)]


def test_no_spans_get_more_than_a_window_of_chunks():
    chunks = answer(spans=((9, 3), *((start, 2**53) for start in range(60))))
    assert [len(chunk.data) for chunk in chunks] == [CHUNK_BYTES] * (MAX_WANTED - 1)


def test_a_sender_may_answer_a_span_in_pieces():
    want = Want(sha256=BLOB.sha256, spans=((120_000, 240_000),))
    assert list(spans_for(want, BLOB.size, most_units=32)) == [(120_000, 180_000), (180_000, 240_000)]


def test_an_absurd_size_allocates_nothing():
    assert Window(Blob("0" * 64, 2**53), Peer()).ask(0).spans == whole(*range(8))
