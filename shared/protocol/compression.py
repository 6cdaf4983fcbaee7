"""`federation.compress`: a model or an update travels as a zlib stream.

Another build of zlib may write other bytes, so a model is always named by the hash of its inflated ones.
"""

import zlib

from shared.protocol.framing import MalformedError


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
