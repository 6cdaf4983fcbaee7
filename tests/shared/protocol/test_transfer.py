import random

from msgspec.structs import replace

from shared.protocol.messages import Blob, Want
from shared.protocol.transfer import CHUNK_BYTES, Window, chunks_for, describe

DATA = random.Random(0).randbytes(20 * CHUNK_BYTES + 5)
BLOB = describe(DATA)


def answer(*indices):
    return chunks_for(Want(sha256=BLOB.sha256, indices=indices), DATA)


def test_the_window_is_topped_up_once_half_of_it_has_come():
    window = Window(BLOB)
    assert window.ask(0) == tuple(range(8))
    asked = [window.accept(chunk, 0) and window.ask(0) for chunk in answer(0, 1, 2, 3)]
    assert asked == [(), (), (), (8, 9, 10, 11)]


def test_chunks_that_were_skipped_are_asked_for_again_at_once():
    window = Window(BLOB)
    window.ask(0)
    for chunk in answer(0, 2, 3, 5, 6, 7):
        window.accept(chunk, 0)
    assert window.ask(0, room=3) == (1, 4, 8)


def test_repeated_foreign_unasked_and_misshapen_chunks_are_not_kept():
    window = Window(BLOB)
    window.ask(0)
    first, second, unasked = answer(0, 1, 9)
    assert window.accept(first, 0)
    for chunk in (first, unasked, replace(second, sha256="0" * 64), replace(second, data=second.data + b"x")):
        assert not window.accept(chunk, 0)


def test_a_sender_answers_each_chunk_once_and_none_beyond_the_end():
    assert [(chunk.index, len(chunk.data)) for chunk in answer(20, 20, 21, 2**53)] == [(20, 5)]


def test_a_slow_link_carries_few_spare_chunks():
    window, queue, carried = Window(BLOB), [], 0
    for second in range(1, 1000):
        queue += window.ask(second)
        if second % 10 == 0 and not window.is_complete:
            carried += 1
            window.accept(*answer(queue.pop(0)), second)
    assert window.is_complete and carried <= 21 + 3


def test_an_absurd_size_allocates_nothing():
    assert Window(Blob("0" * 64, 2**53)).ask(0) == tuple(range(8))
