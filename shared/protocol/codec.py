"""Named tensors as bytes, in 4 to 32 bits a value. The same tensors always give the same bytes.

The header lists the tensors by name. Below 32 bits, each is padded with zeros to whole blocks and stored as
one float32 scale a block, then one signed integer a value; a value is its integer times its block's scale.
At 4 bits the first half of a tensor lies in the low halves of the bytes, and the second half in the high.
At 5 and 6 bits an integer takes a whole byte, so only compression makes them smaller than 8.
"""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from shared.protocol.messages import MalformedError, join_frame, parse_header, split_frame
from shared.settings.schema import Bits
from shared.weights import Floats, Weights

BLOCK = 256
MAX_MAGNITUDE = 1e12  # Far above any weight, and low enough that sums of squares stay finite in float32.
_MIN_SCALE = 1e-30  # Smaller blocks count as zero: dividing by a subnormal scale would overflow the integers.
_MAX_HEADER_BYTES = 2**20

Shapes = Mapping[str, tuple[int, ...]]
_Bytes = bytes | memoryview
_Shape = Annotated[tuple[Annotated[int, Meta(ge=1, le=2**31)], ...], Meta(max_length=8)]


class _Header(Struct):
    bits: Bits
    tensors: dict[Annotated[str, Meta(min_length=1, max_length=200)], _Shape]


_HEADER = msgspec.json.Decoder(_Header)


def is_encodable(tensor: Floats) -> bool:
    """Returns whether every value is finite, and within `MAX_MAGNITUDE`."""
    # They are compared as Python floats, since the limit is infinite in float16.
    return float(tensor.min(initial=0)) >= -MAX_MAGNITUDE and float(tensor.max(initial=0)) <= MAX_MAGNITUDE


def encode(weights: Mapping[str, Floats], bits: Bits) -> bytes:
    """Returns the tensors as one payload. Each must be encodable."""
    names = sorted(weights)
    parts = [part.data for name in names for part in _quantize(weights[name], bits)]
    return join_frame(_Header(bits, {name: weights[name].shape for name in names}), b"", *parts)


def decode(payload: bytes) -> Weights:
    return dict(Encoded(payload))


def encoded_size(shapes: Shapes, bits: Bits) -> int:
    header = join_frame(_Header(bits, dict(shapes)), b"")
    return len(header) + sum(_size(shape, bits) for shape in shapes.values())


class Blocks(NamedTuple):
    """A tensor, padded with zeros, in rows that are yet to be multiplied by their scales."""

    values: Floats  # [blocks, BLOCK]
    scales: Floats

    def times(self, factor: float) -> Floats:
        """Returns the scaled values times a factor. It overwrites `values`."""
        self.values[...] *= (self.scales * np.float32(factor))[:, None]
        return self.values


class Encoded(Mapping[str, Floats]):
    """A checked payload that decodes one tensor at a time. No claimed size is ever allocated.

    With `reread`, which gives the payload's bytes from a start to a stop again, the payload is not kept.
    """

    def __init__(self, payload: bytes, reread: Callable[[int, int], bytes] | None = None) -> None:
        line, body = split_frame(payload, _MAX_HEADER_BYTES)
        header = parse_header(_HEADER, line)
        self.shapes: Shapes = header.tensors
        self._bits = header.bits
        sizes = [_size(shape, header.bits) for shape in header.tensors.values()]
        if sum(sizes) != len(body):
            raise MalformedError("its length does not match the shapes that it lists")
        bounds = itertools.accumulate(sizes, initial=len(payload) - len(body))
        self._ranges = dict(zip(self.shapes, itertools.pairwise(bounds), strict=True))
        self._read: Callable[[int, int], _Bytes] = lambda start, stop: memoryview(payload)[start:stop]
        if not all(map(self._is_in_range, self.shapes)):
            raise MalformedError("it holds values that are not finite, or are absurdly large")
        self._read = reread or self._read

    def __getitem__(self, name: str) -> Floats:
        shape = self.shapes[name]
        if self._bits == 32:
            return self._floats(name, self._read(*self._ranges[name])).astype(np.float32).reshape(shape)
        return self.blocks(name).times(1).reshape(-1)[: math.prod(shape)].reshape(shape)

    def blocks(self, name: str) -> Blocks:
        """Returns a tensor unscaled, in new arrays. Scaling costs as much as the rest of decoding."""
        part = memoryview(self._read(*self._ranges[name]))
        floats = self._floats(name, part)
        if self._bits == 32:
            values = np.pad(floats.astype(np.float32, copy=False), (0, -len(floats) % BLOCK)).reshape(
                -1, BLOCK
            )
            return Blocks(values, np.ones(len(values), np.float32))
        integers = np.frombuffer(part[floats.nbytes :], "<i2" if self._bits == 16 else np.int8)
        if self._bits == 4:
            # Each half keeps its sign at the top of a byte. The scales undo that factor of 16, exactly.
            values = np.concatenate([integers * 16, integers & -16], dtype=np.float32)
            return Blocks(values.reshape(-1, BLOCK), floats / np.float32(16))
        return Blocks(integers.astype(np.float32).reshape(-1, BLOCK), floats.astype(np.float32))

    def __contains__(self, name: object) -> bool:
        return name in self.shapes

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    def _floats(self, name: str, part: _Bytes) -> Floats:
        """Returns the scales, or at 32 bits the values themselves."""
        count = -1 if self._bits == 32 else _blocks(self.shapes[name])
        return np.frombuffer(part, "<f4", count)

    def _is_in_range(self, name: str) -> bool:
        # The margin of 2 lets through whatever `encode` made of an encodable tensor.
        limit = MAX_MAGNITUDE if self._bits == 32 else 2 * MAX_MAGNITUDE / _levels(self._bits)
        floats = self._floats(name, self._read(*self._ranges[name]))
        return bool(floats.min() >= -limit and floats.max() <= limit)


def _levels(bits: int) -> int:
    return (1 << bits - 1) - 1


def _blocks(shape: tuple[int, ...]) -> int:
    return -(-math.prod(shape) // BLOCK)


def _size(shape: tuple[int, ...], bits: int) -> int:
    stored_bits = 8 if bits in (5, 6) else bits
    return 4 * math.prod(shape) if bits == 32 else _blocks(shape) * (4 + BLOCK * stored_bits // 8)


def _quantize(tensor: Floats, bits: int) -> list[NDArray[np.generic]]:
    values = np.ascontiguousarray(tensor, "<f4").reshape(-1)
    if bits == 32:
        return [values]
    if padding := -len(values) % BLOCK:
        values = np.concatenate([values, np.zeros(padding, np.float32)])
    blocks = values.reshape(-1, BLOCK)
    work = np.abs(blocks)
    # Non-negative floats sort like their bits, and integers are compared several times faster.
    scales = work.view(np.int32).max(axis=1).view(np.float32) / np.float32(_levels(bits))
    scales[scales < _MIN_SCALE] = 0
    np.divide(blocks, np.where(scales > 0, scales, np.float32(1))[:, None], out=work)
    integers = np.rint(work, out=work).reshape(-1).astype("<i2" if bits == 16 else np.int8)
    if bits == 4:
        low, high = integers.view(np.uint8).reshape(2, -1)
        integers = (low & 15) | (high * 16)
    return [scales.astype("<f4", copy=False), integers]


def deflate(payload: bytes) -> bytes:
    # Quantized weights repeat only as runs of zeros. A search for more is slower, and makes larger streams.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(payload) + compressor.flush()


def max_deflated_size(size: int) -> int:
    """Returns the longest stream that `size` bytes can become, given that no byte's code exceeds 9 bits."""
    return size + size // 7 + 64


def inflate(stream: bytes, max_size: int) -> bytes:
    decompressor = zlib.decompressobj()
    try:
        payload = decompressor.decompress(stream, max_size + 1)
    except zlib.error as error:
        raise MalformedError(f"it cannot be inflated: {error}") from None
    if len(payload) > max_size:
        raise MalformedError(f"it inflates to more than the {max_size} bytes of a whole model")
    if not decompressor.eof or decompressor.unused_data:
        raise MalformedError("it is not one whole zlib stream")
    return payload
