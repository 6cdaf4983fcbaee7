import random
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from shared.protocol.codec import BLOCK, decode, encode, encoded_size
from shared.protocol.messages import MalformedError

BITS = (4, 5, 6, 8, 16, 32)
TENSORS = arrays(
    np.float32,
    array_shapes(min_dims=0, max_dims=2, max_side=30),
    elements=st.floats(-(2.0**39), 2.0**39, width=32),
)


def test_four_bit_bytes_are_as_documented():
    values = np.zeros(130, np.float32)
    values[[0, 1, 128, 129]] = 3.5, -0.6, -3.5, 1.1
    integers = bytes([0x97, 0x2F]) + bytes(126)  # 7 under -7, and -1 under 2
    payload = b'{"bits":4,"tensors":{"a.b":[130]}}\n' + struct.pack("<f", 0.5) + integers
    assert encode({"a.b": values}, 4) == payload
    assert decode(payload)["a.b"][[0, 1, 2, 128, 129]].tolist() == [3.5, -0.5, 0, -3.5, 1]


@given(TENSORS, st.sampled_from(BITS))
def test_the_error_is_at_most_half_a_step_of_each_block(tensor, bits):
    payload = encode({"x": tensor}, bits)
    found = decode(payload)["x"]
    assert (found.shape, found.dtype, len(payload)) == (
        tensor.shape,
        np.float32,
        encoded_size({"x": tensor.shape}, bits),
    )
    for start in range(0, tensor.size, BLOCK):
        block, decoded = (t.ravel()[start : start + BLOCK].astype(float) for t in (tensor, found))
        bound = 0 if bits == 32 else 0.51 * np.abs(block).max() / (2 ** (bits - 1) - 1) + 1e-25
        assert np.abs(decoded - block).max() <= bound


def test_the_bytes_do_not_depend_on_order_or_memory_layout():
    a, b = np.random.default_rng(0).random((2, 20, 30), np.float32)
    assert encode({"a": a, "b": b}, 4) == encode({"b": np.asfortranarray(b), "a": a}, 4)


def test_an_upload_with_no_tensors_is_valid():
    assert decode(encode({}, 4)) == {}


def test_a_claimed_size_is_checked_before_memory_is_allocated():
    tracemalloc.start()
    with pytest.raises(MalformedError, match="length"):
        decode(b'{"bits":4,"tensors":{"a":[1000000000]}}\n' + bytes(132))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize("bits", BITS)
def test_garbled_payloads_are_refused_or_decode_to_finite_values(bits):
    rng, refused = random.Random(bits), 0
    sound = encode({"a.w": np.ones((3, 4), np.float32), "b": np.ones(2, np.float32)}, bits)
    for _ in range(1500):
        payload = bytearray(sound)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(70)
            payload[at : at + rng.choice([0, 1, 1, 1])] = [
                rng.choice([*b'0189-,[]{}"\n\x7f\xff', rng.randrange(256)])
            ]
        try:
            assert all(np.isfinite(tensor).all() for tensor in decode(bytes(payload)).values())
        except MalformedError:
            refused += 1
    assert 0 < refused < 1500
